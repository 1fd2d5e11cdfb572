# A logistic head on a frozen encoder, which federates without loss; see docs/explanation/exact.md.
arms: [local, centralized, exact]
model: {name: "hf:facebook/dinov2-small", layer: 8, grid: 4}
image: {size: 224, clahe_clip: 0}
# Where the manifest has them: 12 x 12 patches of the roots, of which the central 8 x 8 are pooled.
view: {name: roots, size: 168, centre: 0.67}
