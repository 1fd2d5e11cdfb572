# A start for tuning, meant for timm's ResNet-18 weights. It has not yet been scored on radiographs.
arms: [local, centralized, fedavg]
augment: {images: all, flip_probability: 0, shift: 0.1}
train: {rounds: 5, local_epochs: 2, lr: 1.0e-3, schedule: cosine}
