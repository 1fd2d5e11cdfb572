"""Tiny published networks in a local Hugging Face cache, so that no test downloads anything."""

import json

import torch

MEAN, STD = [0.5, 0.4, 0.3], [0.2, 0.25, 0.5]
_TRANSFORMER = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}


def use_cache(folder, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def snapshot(cache, repository):
    root = cache / f"models--{repository.replace('/', '--')}"
    for folder in ("refs", f"snapshots/{'0' * 40}"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "refs/main").write_text("0" * 40)
    return root / "snapshots" / ("0" * 40)


def publish(cache, family):
    """Put `tiny/FAMILY` in the cache, and return the network. dinov2 has no head, and the others have five classes."""
    import transformers as library

    torch.manual_seed(1)
    if family == "dinov2":
        network = library.Dinov2Model(library.Dinov2Config(**_TRANSFORMER, initializer_range=0.2))
    elif family == "vit":
        config = library.ViTConfig(**_TRANSFORMER, intermediate_size=32, num_labels=5, initializer_range=0.2)
        network = library.ViTForImageClassification(config)
    elif family == "swin":
        config = library.SwinConfig(image_size=32, embed_dim=8, depths=[1], num_heads=[2], window_size=4, num_labels=5)
        network = library.SwinForImageClassification(config)
    else:
        sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"}
        network = library.ResNetForImageClassification(library.ResNetConfig(**sizes, num_labels=5))
    folder = snapshot(cache, f"tiny/{family}")
    network.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": MEAN, "image_std": STD}))
    return network.eval()
