# The files of a MONAI bundle that are the same for every model. bundle.py adds the model's own values.
inference:
  imports:
    - $import pathlib
    - $import pandas
    - $import torch
    - $import fedmolar
    - $from fedmolar.inference.prediction import list_images
  bundle_root: .
  dataset_dir: images
  output_dir: .
  device: cpu
  allow_import: null
  model:
    _target_: fedmolar.load_model
    path: $pathlib.Path(@bundle_root, 'models', 'model.safetensors')
    allow_import: "@allow_import"
    device: "@device"
  network: $@model.network.requires_grad_(False)
  files: $[str(file) for file in list_images([pathlib.Path(@dataset_dir)])]
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: fedmolar.transforms.ReadImaged, keys: image}
      - _target_: fedmolar.transforms.Clahed
        keys: image
        size: "@image::size"
        scaling: "@image::scaling"
        clahe_clip: "@image::clahe_clip"
        clahe_tiles: "@image::clahe_tiles"
      - {_target_: RepeatChanneld, keys: image, repeats: 3}
      - {_target_: NormalizeIntensityd, keys: image, subtrahend: "@mean", divisor: "@std", channel_wise: true}
      - {_target_: EnsureTyped, keys: image, device: $@network.device, track_meta: false}
  dataset: {_target_: Dataset, data: "$[{'image': file} for file in @files]", transform: "@preprocessing"}
  dataloader: {_target_: DataLoader, dataset: "@dataset", batch_size: 16}
  inferer: {_target_: SimpleInferer}
  outputs: $torch.cat([@inferer(batch['image'], @network) for batch in @dataloader]).cpu()
  # Of two classes, only the positive one is scored.
  logits: $@outputs[:, 1:] if @units == 2 else @outputs
  probabilities: $torch.sigmoid(@slope * @logits + @intercept) if @units == 2 else @logits.softmax(1)
  notes: $[@model.objection(file) for file in @files]
  shown: $@probabilities.masked_fill(torch.tensor([[bool(note)] for note in @notes]), torch.nan)
  table: >-
    $pandas.DataFrame(torch.hstack([@shown, @logits]).numpy(), pandas.Index(@files, name='image'), @columns)
    .assign(note=@notes)
  initialize:
    - $setattr(torch.backends.cudnn, 'allow_tf32', False)
    - $pathlib.Path(@output_dir).mkdir(parents=True, exist_ok=True)
  run:
    - $@table.to_csv(pathlib.Path(@output_dir, 'predictions.csv'), mode='x')

metadata:
  schema: https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json
  version: 1.0.0
  changelog: {1.0.0: Exported from a fedmolar model file}
  task: Classification of grey images
  authors: Not recorded
  copyright: Not recorded
  intended_use: For research; not a medical device.

readme: |
  # {description}

  For research; not a medical device. {cautions}

  With fedmolar installed, in this folder:

  ```bash
  python -m monai.bundle run --config_file configs/inference.json --dataset_dir IMAGES --output_dir OUT
  ```

  This writes `OUT/predictions.csv`, and never replaces one. The images must be cut as the training images were.
  An image that the model cannot judge, such as one of another view, gets a `note` and no probability.
  `fedmolar predict models/model.safetensors IMAGES --out FILE.csv` also decides at the model's threshold.
