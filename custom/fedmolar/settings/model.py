"""The settings under `model`: the network, and the weights it starts from."""

from pydantic import Field

from fedmolar.settings.section import Section


class ModelSettings(Section):
    name: str = Field("resnet34", description="A torchvision classifier, `small_resnet`, or `module:function`.")
    weights: str = Field("imagenet", description="`imagenet`, `none`, a safetensors file, or `hf:OWNER/REPO`.")
