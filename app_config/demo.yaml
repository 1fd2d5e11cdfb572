# Small enough for two CPU cores, and needs no download.
model: {name: small_resnet, weights: none}
image: {size: 64, clahe_tiles: 4}
augment: {images: all, pad: 4, flip_probability: 0, shift: 0.05}
train: {rounds: 3, local_epochs: 3, lr: 3.0e-3, schedule: cosine}
