"""How a study's labels were made, as its run.json carries it. Importing this module needs only pydantic."""

from pydantic import BaseModel, ConfigDict, Field

from fedmolar_analysis.performance import Measure


class Agreement(BaseModel):
    """Between two readings of the same cases. `readings` says whose, by number and never by name."""

    model_config = ConfigDict(frozen=True)

    readings: str
    cases: int = Field(gt=0)
    same_label: int = Field(ge=0)
    label_kappa: Measure = Measure()
    class_kappa: Measure = Measure()  # Quadratic-weighted, where raters chose among more than two classes.


class ReferenceStandard(BaseModel):
    """`read` counts the cases that were given to the raters, and `left_out` those that got no label, by reason."""

    model_config = ConfigDict(frozen=True)

    description: str = ""
    sites: tuple[str, ...] = ()
    edited: bool = False  # Whether the manifest was changed after this was recorded.
    read: int | None = None
    left_out: dict[str, int] = {}
    agreements: tuple[Agreement, ...] = ()
