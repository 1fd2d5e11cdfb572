"""The settings under `image`. A model file keeps them, so that new images are prepared as its own were."""

from typing import Literal

from pydantic import Field

from fedmolar.settings.section import Section


class ImageSettings(Section):
    size: int = Field(224, ge=32, le=1024, description="Side of the model's input, in pixels.")
    scaling: Literal["full_range", "robust"] = Field(
        "full_range", description="`robust` leaves extreme pixels, as of a burnt-in letter, out of the grey scale."
    )
    clahe_clip: float = Field(2.0, ge=0, description="CLAHE clip limit; 0 turns CLAHE off.")
    clahe_tiles: int = Field(8, ge=1, le=64, description="CLAHE tiles along each side.")
