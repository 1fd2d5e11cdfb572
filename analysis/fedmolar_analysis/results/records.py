"""Results in brief, as a model's file and run.json store them. Importing this module needs only pydantic."""

from pydantic import BaseModel, ConfigDict, Field


class Measure(BaseModel):
    """A value, with its 95% interval if it has one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    value: float | None = None
    low: float | None = None
    high: float | None = None


class RocCounts(BaseModel):
    """A model's calls on held-out cases along its ROC curve, from which a threshold can be chosen later.

    Attributes:
        points: A threshold on the raw score, in rising order, with the true and the false positives there.
        independent_share: The patients for each positive case.
        noisy: Whether the counts have the noise of differential privacy.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    positives: int
    negatives: int
    points: tuple[tuple[float, int, int], ...]
    independent_share: float = 1
    noisy: bool = False

    def reaching(self, sensitivity: float) -> tuple[float, int, int] | None:
        """Return the highest point that new cases can be expected to reach the `sensitivity` at, if there is one.

        A threshold that finds k of n positives finds a new one with a chance of k / (n + 1), not k / n.
        """
        needed = round(sensitivity * (self.positives + 1), 9)
        return max((point for point in self.points if point[1] >= needed), default=None)


class Performance(BaseModel):
    """One model's test figures, at its own threshold and calibration. None of them is about a single case."""

    model_config = ConfigDict(frozen=True)

    cases: int
    positives: int | None  # None with more than two classes, where AUCs are means over the endpoints.
    sites: int
    auc: Measure = Measure()
    within_site_auc: Measure = Measure()  # The mean over the sites.
    sensitivity: Measure = Measure()
    specificity: Measure = Measure()
    brier: Measure = Measure()
    calibration_slope: Measure = Measure()
    calibration_intercept: Measure = Measure()
    roc: RocCounts | None = None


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
