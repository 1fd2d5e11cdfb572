"""All that is needed to build a network without weights and without the internet. Importing it needs no torch."""

from __future__ import annotations

import json
import re
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, Field, JsonValue, PositiveFloat, StrictInt

from fedmolar.errors import InputError, suggest
from fedmolar.imports import HUGGING_FACE, TIMM, is_import_path, slow_imports
from fedmolar.models.hub import Pin, hub_json
from fedmolar.settings.schema import ModelSettings

# Families that transformers builds from plain numbers. Others wrap timm, nest configurations or fetch compiled kernels.
MODEL_TYPES = (
    "beit",
    "bit",
    "convnext",
    "convnextv2",
    "deit",
    "dinov2",
    "dinov2_with_registers",
    "focalnet",
    "ijepa",
    "mobilenet_v1",
    "mobilenet_v2",
    "poolformer",
    "regnet",
    "resnet",
    "swin",
    "swinv2",
    "vit",
    "vit_msn",
)
INCEPTIONS = ("googlenet", "inception_v3")  # torchvision's networks with auxiliary heads.
_CHOOSES_CODE = re.compile(r"auto_map|custom_pipelines|implementation|quantization|kernel_config|use_kernels")
_BUILT_IN_CODE = (None, True, False, "eager", "sdpa")
_ABOUT_THE_CHECKPOINT = ("architectures", "id2label", "label2id", "dtype", "torch_dtype", "transformers_version")


class Normalisation(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Each of the three input channels is (grey - mean) / std, with grey in [0, 1]. The default is ImageNet's."""

    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)


class Architecture(BaseModel, frozen=True, extra="forbid"):
    """A network's design, as it travels to the sites and stands in a model file."""

    name: str
    args: dict[str, JsonValue] = {}  # For a network given by import path.
    config: dict[str, JsonValue] = {}  # For an hf: network, from its config.json.
    normalisation: Normalisation = Normalisation()
    layer: StrictInt | str | None = None  # If set, the network is frozen and cut off after this layer.
    grid: int = Field(4, ge=1, le=16)
    # Not written where it is the whole map, so that such an encoder keeps its id, and with it its stored features.
    centre: float = Field(1.0, gt=0, le=1, exclude_if=lambda centre: centre == 1)

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(), sort_keys=True))  # Pydantic's own cannot hash a dict.

    def check(self) -> None:
        """Refuse whatever could make a library fetch or run something. This may come from a server or a file."""
        if self.args and not is_import_path(self.name):
            raise InputError(f"model.args is for networks given as module:function, which {self.name} is not.")
        if self.name.startswith(TIMM) and not re.fullmatch(r"\w+(\.[\w-]+)?", self.name.removeprefix(TIMM)):
            raise InputError(f"model.name={self.name} must name one of timm's own networks, as timm:resnet18.a1_in1k.")
        if self.name.startswith(HUGGING_FACE):
            _check_config(self.name, self.config)


def resolve_architecture(settings: ModelSettings, pin: Pin | None = None) -> Architecture:
    """Return the architecture that `settings` name, which the server sends to the sites.

    An hf: name may download two small files, at the revision in `pin`.
    """
    name = settings.name
    config = _hub_config(name, pin) if name.startswith(HUGGING_FACE) else {}
    cut = {} if settings.layer is None else settings.model_dump(include={"layer", "grid", "centre"})
    architecture = Architecture.model_validate({"name": name, "args": settings.args, "config": config, **cut})
    architecture.check()
    return architecture.model_copy(update={"normalisation": _published_normalisation(name, pin)})


def timm_card(name: str) -> Any:
    """Return what timm's registry says of the published weights of `name`. This imports torch."""
    with slow_imports():
        import timm

    wanted = name.removeprefix(TIMM)
    known = [*timm.list_models(), *timm.list_models(include_tags=True)]
    card = timm.get_pretrained_cfg(wanted) if wanted in known else None
    if card is None or card.input_size[0] != 3:
        nearest = get_close_matches(wanted, known, n=5, cutoff=0)  # There are thousands.
        raise InputError(f"model.name={name} is none of timm's three-channel networks. {suggest(wanted, nearest)}")
    return card


def _check_config(name: str, config: dict[str, Any]) -> None:
    for key, value in config.items():
        if _CHOOSES_CODE.search(key) and value not in _BUILT_IN_CODE:
            raise InputError(f"The configuration of {name} chooses code to run, through {key}. fedmolar runs none.")
    if config.get("model_type") not in MODEL_TYPES:
        raise InputError(
            f"model.name={name} has the model type {config.get('model_type')}, and fedmolar builds only "
            f"{', '.join(MODEL_TYPES)}. For one of timm's networks, write timm:NAME."
        )


def _hub_config(name: str, pin: Pin | None) -> dict[str, Any]:
    config = hub_json(name.removeprefix(HUGGING_FACE), "config.json", pin)
    _check_config(name, config)
    return {key: config[key] for key in sorted(config) if key not in _ABOUT_THE_CHECKPOINT and not key.startswith("_")}


def _published_normalisation(name: str, pin: Pin | None) -> Normalisation:
    if name.startswith(HUGGING_FACE):
        return _hub_normalisation(name, pin)
    if name in INCEPTIONS:  # torchvision's pretrained ones rescale their input to this themselves.
        return Normalisation(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))
    from torchvision import models

    if name.startswith(TIMM):
        card = timm_card(name)
    elif name in models.list_models(module=models):
        card = models.get_model_weights(name).DEFAULT.transforms()
    else:
        return Normalisation()
    return Normalisation(mean=card.mean, std=card.std)


def _hub_normalisation(name: str, pin: Pin | None) -> Normalisation:
    processor = hub_json(name.removeprefix(HUGGING_FACE), "preprocessor_config.json", pin)
    if not processor.get("do_normalize", True):
        return Normalisation(mean=(0, 0, 0), std=(1, 1, 1))
    try:
        return Normalisation(mean=processor["image_mean"], std=processor["image_std"])
    except (KeyError, ValueError) as error:
        raise InputError(
            f"The preprocessor_config.json of {name} gives no image_mean and image_std for three channels."
        ) from error
