"""The settings under `data`: how a manifest is read."""

from typing import Literal

from pydantic import Field

from fedmolar.settings.section import MAX_SITES, Section


class DataSettings(Section):
    classes: tuple[str, str] | None = Field(
        None, description="Your own labels as `[negative, positive]`, for a task other than molars."
    )
    columns: dict[str, str] = Field({}, description="A column's title by its role, as `--column ROLE=TITLE` gives it.")
    one_image_per_patient: bool = Field(False, description="Every image is another patient's, so none needs an id.")
    sites: int | None = Field(None, ge=2, le=MAX_SITES, description="Deal the patients into this many simulated sites.")
    skew: Literal["none", "label", "size"] = Field("none", description="How the simulated sites differ.")
    alpha: float = Field(0.5, gt=0, description="Dirichlet concentration of the skew; smaller is more uneven.")
