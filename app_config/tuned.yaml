# A recipe for timm's ResNet-18 weights at 128 px; docs/experiments.md says what it rests on.
arms: [local, centralized, fedavg]
augment: {images: all, flip_probability: 0, rotation: 10, shift: 0.1, scale: 0.1}
train: {rounds: 10, local_epochs: 2, lr: 1.0e-3, schedule: cosine, balance: weighted_loss}
