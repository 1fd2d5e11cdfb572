"""A model file as a MONAI bundle. Its weights are safetensors, so nothing in it is a pickle."""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path

import yaml

from fedmolar.models.model_file import TrainedModel, write_model
from fedmolar.models.weights import to_arrays
from fedmolar_analysis.files import write_json, write_text


def write_bundle(trained: TrainedModel, folder: Path) -> None:
    """Write the `trained` model into `folder`, with a config that scores a folder of images."""
    (network, info), common = trained, yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text("utf-8"))
    write_model(folder / "models" / "model.safetensors", to_arrays(network.state_dict()), info)
    own = network.normalisation.model_dump() | {
        "image": info.image.model_dump(),
        "units": info.task.outputs,
        "slope": info.slope or 1,
        "intercept": info.intercept or 0,
        # MONAI runs a text that starts with $, so no class's name may stand alone here. These have a prefix.
        "columns": [*info.task.columns("probability"), *info.task.columns("logit")],
    }
    write_json(folder / "configs" / "inference.json", own | common["inference"])
    tensor = {"format": "magnitude", "dtype": "float32", "value_range": [], "is_patch_data": False}
    image = {"type": "image", "modality": "n/a", "num_channels": 3, "spatial_shape": [info.image.size] * 2}
    logits = {"type": "logits", "num_channels": info.task.outputs, "spatial_shape": []}
    about = {
        "description": f"A classifier by {info.architecture}",
        **{f"{name}_version": version(name.removeprefix("py")) for name in ("monai", "pytorch", "numpy")},
        "required_packages_version": {"fedmolar": version("fedmolar")},
        "network_data_format": {
            "inputs": {"image": tensor | image | {"channel_def": dict.fromkeys("012", "normalised grey")}},
            "outputs": {
                "pred": tensor | logits | {"channel_def": dict(enumerate(f"class {one}" for one in info.classes))}
            },
        },
    }
    write_json(folder / "configs" / "metadata.json", common["metadata"] | about)
    write_text(folder / "docs" / "README.md", common["readme"].format(**about, cautions=" ".join(info.cautions)))
