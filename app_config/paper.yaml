# The method of Rubak et al. (arXiv:2603.11850), section 2.4. The paper gives no CLAHE values, jitter strength or
# probabilities; those are common choices.
arms: [local, centralized, fedavg]
model: {name: resnet34, weights: imagenet}
image: {size: 224, clahe_clip: 2.0, clahe_tiles: 8}
split: {folds: 10, fold: 0}
augment:
  images: copies
  pad: 16
  flip_probability: 0.5
  rotation: 3
  jitter: 0.1
  blur_probability: 0.5
  blur_sigma: 0.5
train:
  rounds: 5
  local_epochs: 2
  batch_size: 32
  lr: 1.0e-4
  weight_decay: 1.0e-5
  balance: upsample
