"""Which data trained a model, told by hashes of whole sites. It holds no patient id and no hash of a single image."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict


class SiteUse(BaseModel):
    """How one site's data were divided when they trained a model."""

    model_config = ConfigDict(frozen=True)

    data_hash: str
    site: str  # The split depends on the name.
    seed: int
    folds: int
    fold: int  # Equal to `folds` if nothing was held out.
    by_hash: bool = False  # Whether it was the split of a study with differential privacy.


class Origin(BaseModel):
    model_config = ConfigDict(frozen=True)

    sites: tuple[SiteUse, ...] = ()  # Those of the model that it started from, too.
    complete: bool = True  # False if it started from a model whose own origin is not known, or has an epsilon.
