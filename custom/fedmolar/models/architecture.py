"""All that is needed to build a network without weights and without the internet. It needs no torch."""

from pydantic import BaseModel, ConfigDict

from fedmolar.settings.model import ModelSettings


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str


def resolve_architecture(settings: ModelSettings) -> Architecture:
    """The server does this once, and sends the result to the sites."""
    return Architecture(name=settings.name)
