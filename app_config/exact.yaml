# A logistic head on a frozen encoder, which federates without loss; see docs/explanation/exact.md.
arms: [local, centralized, exact]
model: {name: "hf:facebook/dinov2-small", layer: 8, grid: 4}
image: {size: 224, clahe_clip: 0}
