"""One model's test figures in brief, as its file carries them. Importing this module needs only pydantic."""

from pydantic import BaseModel, ConfigDict


class Measure(BaseModel):
    """A value, with its 95% interval if it has one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Performance(BaseModel):
    """At the model's own threshold and calibration. Every figure is over all the cases, and none is about one."""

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
