"""Results in brief, as a model's file and run.json store them. Importing this module needs only pydantic."""

from pydantic import BaseModel, ConfigDict, Field


class Measure(BaseModel):
    """A value, with its 95% interval if it has one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Performance(BaseModel):
    """One model's test figures, at its own threshold and calibration. None of them is about a single case."""

    model_config = ConfigDict(frozen=True)

    cases: int
    positives: int
    sites: int
    auc: Measure = Measure()
    within_site_auc: Measure = Measure()  # The mean over the sites.
    sensitivity: Measure = Measure()
    specificity: Measure = Measure()
    brier: Measure = Measure()
    calibration_slope: Measure = Measure()
    calibration_intercept: Measure = Measure()


class Agreement(BaseModel):
    """Between two readings of the same cases. `readings` says whose, by number and never by name."""

    model_config = ConfigDict(frozen=True)

    readings: str
    cases: int = Field(gt=0)
    same_label: int = Field(ge=0)
    label_kappa: Measure = Measure()
    class_kappa: Measure = Measure()  # Quadratic-weighted, where raters chose among more than two classes.


class ReferenceStandard(BaseModel):
    """How a study's labels were made.

    `read` counts the cases that were given to the raters, and `left_out` those that got no label, by reason.
    """

    model_config = ConfigDict(frozen=True)

    description: str = ""
    sites: tuple[str, ...] = ()
    edited: bool = False  # Whether the manifest was changed after this was recorded.
    read: int | None = None
    left_out: dict[str, int] = {}
    agreements: tuple[Agreement, ...] = ()
