"""The settings under `model`: the network, and the weights it starts from."""

import json

from pydantic import Field, JsonValue, StrictInt

from fedmolar.settings.section import Section


class ModelSettings(Section):
    name: str = Field(
        "resnet34",
        description="A torchvision classifier, `small_resnet`, `hf:OWNER/REPO`, `timm:NAME`, or `module:function`.",
    )
    weights: str = Field(
        "imagenet",
        description="`imagenet` (the network's own published weights), `none`, a safetensors file, or `hf:OWNER/REPO`.",
    )
    args: dict[str, JsonValue] = Field({}, description="Keyword arguments for a network given as `module:function`.")
    layer: StrictInt | str | None = Field(
        None,
        description="Freeze the network, cut it off after this layer, and fit a linear head. "
        "A name such as `layer3`, or n for a transformer's nth block.",
    )
    grid: int = Field(4, ge=1, le=16, description="With `model.layer`: cells along each side of the layer's map.")

    @property
    def frozen(self) -> bool:
        """Whether the network is a frozen encoder under a linear head."""
        return self.layer is not None

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(), sort_keys=True))  # Pydantic's own cannot hash a dict.
