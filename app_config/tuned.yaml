# Tuned with model.name=resnet18, model.weights=hf:timm/resnet18.a1_in1k and image.size=128; see docs/how-to/experiments.md.
# With other weights, torchvision's ResNet-34 included, compare lower rates on your validation data first.
arms: [local, centralized, cyclic]
augment: {images: all, flip_probability: 0, rotation: 10, shift: 0.1, scale: 0.1, jitter: 0.2}
train:
  rounds: 6
  local_epochs: 2
  lr: 3.0e-3
  schedule: cosine
  balance: weighted_loss
  freeze: [conv1, bn1, layer1]
federation: {keep_optimizer: true}
