"""What sites and the server send each other when cases stay at home. Each message is checked before it is used.

Each group in them is about one endpoint, and names no class. They also make up a run folder's shared.json.
Importing this module needs only pydantic.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Generic, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from fedmolar_analysis.task import MAX_CLASSES

# Logits, for probabilities from 0.002 to 0.998. Fixed here, so that no job can ask for a finer grid.
CANDIDATES = (-6.0, -4.0, -3.0, -2.0, -1.5, -1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
BINS = 8194
_MAX_CASES = 10**7

Count = Annotated[int, Field(ge=0, le=_MAX_CASES)]
Matrix = list[list[float]]


class Key(NamedTuple):
    """What a group of models has in common: they were all scored on the same cases."""

    variant: str
    fold: int
    seed: int
    split: str
    endpoint: int = 0  # Its place among the task's.


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)


class _Group(_Strict):
    variant: str
    fold: int
    seed: int
    split: Literal["train", "validation", "test"]
    endpoint: int = Field(0, ge=0, lt=MAX_CLASSES)

    @property
    def key(self) -> Key:
        """What tells the group from the others of a message."""
        return Key(self.variant, self.fold, self.seed, self.split, self.endpoint)


class Withheld(_Group):
    """A group that the site kept back, with its reason."""

    withheld: str = Field(min_length=1)


class _Scored(_Group):
    models: list[str] = Field(min_length=1)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _require(len(set(self.models)) == len(self.models), "a model is named twice")
        return self


class OwnCounts(_Strict):
    """The cases that a finished model calls positive at the threshold in its file."""

    threshold: float
    true_positives: Count
    false_positives: Count


class ClassCounts(_Strict):
    """A count for each answer to the endpoint."""

    negatives: Count
    positives: Count

    @property
    def sizes(self) -> tuple[int, int]:
        """Both counts, in the order of their labels."""
        return self.negatives, self.positives


class Summary(ClassCounts, _Scored):
    """The cases of each class, AUCs with their covariance, and confusion counts as models x `CANDIDATES`."""

    patients: ClassCounts | None = None  # Where a patient has several cases.
    retested: ClassCounts | None = None  # The cases that an earlier fold held out too.
    auc: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    covariance: Matrix | None = None
    clustered_covariance: Matrix | None = None
    true_positives: list[list[Count]]
    false_positives: list[list[Count]]
    at_own_threshold: dict[str, OwnCounts] = {}  # By model, in a validation.

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        size, smaller = len(self.models), min(self.negatives, self.positives)
        _require(self.negatives + self.positives > 0, "there are no cases")
        _require((self.auc is not None) == (smaller > 0), "there is an AUC if and only if both classes have cases")
        _require(self.auc is None or len(self.auc) == size, "there must be one AUC for each model")
        for covariance in (self.covariance, self.clustered_covariance):
            if covariance is not None:
                _require(smaller > 1, "a covariance needs two cases of each class")
                _require_products(covariance, size)
        for counts, total in ((self.true_positives, self.positives), (self.false_positives, self.negatives)):
            _require(_has_shape(counts, size, len(CANDIDATES)), "there must be a count for each model and threshold")
            falling = all(before >= after for row in counts for before, after in pairwise([total, *row]))
            _require(falling, "a count exceeds its class's cases, or rises with the threshold")
        pairs = [
            pair for own in (self.patients, self.retested) if own for pair in zip(own.sizes, self.sizes, strict=True)
        ]
        _require(all(part <= whole for part, whole in pairs), "patients or retested cases exceed the cases")
        _require(not self.patients or min(self.patients.sizes) >= min(smaller, 1), "a class has no patients")
        for model, own in self.at_own_threshold.items():
            fits = own.true_positives <= self.positives and own.false_positives <= self.negatives
            _require(model in self.models and fits, "a count at a model's own threshold does not fit the group")
        return self

    def calls_at(self, model: str, threshold: float) -> tuple[int, int]:
        """Return a `model`'s true and false positives at its own `threshold`, or at one of the `CANDIDATES`."""
        if (own := self.at_own_threshold.get(model)) and own.threshold == threshold:
            return own.true_positives, own.false_positives
        row, column = self.models.index(model), CANDIDATES.index(threshold)
        return self.true_positives[row][column], self.false_positives[row][column]


class Histogram(_Scored):
    """For each class and model, the [bin, count] pairs of the bins that hold cases."""

    negatives: list[list[list[Count]]]
    positives: list[list[list[Count]]]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for rows in (self.negatives, self.positives):
            _require(len(rows) == len(self.models), "there must be one histogram for each model")
            for row in rows:
                _require(all(len(pair) == 2 and pair[0] < BINS for pair in row), "a count is not in a fixed bin")
                _require(len({place for place, _ in row}) == len(row), "a bin is counted twice")
            totals = {sum(count for _, count in row) for row in rows}
            _require(len(totals) == 1 and max(totals) <= _MAX_CASES, "the models do not count the same cases")
        return self


class ClassSums(_Strict):
    """Sums over one class of the centred placement values, and of their products by case and by patient."""

    count: Count
    sum: list[float]
    products: Matrix
    patients: Count
    patient_products: Matrix


class Placements(_Scored):
    """One site's part of the pooled DeLong and Obuchowski covariances."""

    negatives: ClassSums
    positives: ClassSums
    patients: Count
    between_classes: Matrix

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        size, classes = len(self.models), (self.negatives, self.positives)
        for sums in classes:
            _require(len(sums.sum) == size, "there must be one sum for each model")
            _require(min(sums.count, 1) <= sums.patients <= sums.count, "a class's patients do not fit its cases")
            _require_products(sums.products, size)
            _require_products(sums.patient_products, size)
        patients = [sums.patients for sums in classes]
        _require(max(patients) <= self.patients <= sum(patients), "the patients do not fit those of the classes")
        _require(_has_shape(self.between_classes, size, size), "a matrix must have a row and column for each model")
        return self


Sent = TypeVar("Sent", bound=_Scored)


def _is_withheld(group: Any) -> str:
    withheld = "withheld" in group if isinstance(group, dict) else isinstance(group, Withheld)
    return "withheld" if withheld else "sent"


class _Message(_Strict, Generic[Sent]):
    groups: list[
        Annotated[Annotated[Sent, Tag("sent")] | Annotated[Withheld, Tag("withheld")], Discriminator(_is_withheld)]
    ]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _require(len({group.key for group in self.groups}) == len(self.groups), "a group is sent twice")
        return self

    @property
    def sent(self) -> dict[Key, Sent]:
        """The groups that were not withheld, by key."""
        return {group.key: group for group in self.groups if not isinstance(group, Withheld)}


class SiteSummaries(_Message[Summary]):
    """What a site sends at the sharing level `summaries` and above."""

    thresholds: list[float]

    @model_validator(mode="after")
    def _fixed(self) -> Self:
        _require(tuple(self.thresholds) == CANDIDATES, "the thresholds are not the fixed candidates")
        return self


class SiteHistograms(_Message[Histogram]):
    """What a site adds at the level `histograms`: its test scores, counted into fixed bins."""


class PooledHistograms(_Message[Histogram]):
    """The server's answer to the sites' histograms: their sum."""


class PlacementSums(_Message[Placements]):
    """A site's answer to the pooled histograms, from which the server has the pooled paired test."""


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _has_shape(matrix: Sequence[Sequence[float]], rows: int, columns: int) -> bool:
    return len(matrix) == rows and all(len(row) == columns for row in matrix)


def _require_products(matrix: Matrix, size: int) -> None:
    _require(_has_shape(matrix, size, size), "a matrix must have a row and column for each model")
    _require(all(matrix[place][place] > -1e-12 for place in range(size)), "a variance is negative")


class NoisyHistogram(BaseModel):
    """The result of a bounded study: one model's scores of all sites' held-out patients, counted with noise.

    Attributes:
        edges: The logits between the bins. The threshold is one of them.
        threshold: The model's, on the raw logit. It was fixed before these patients were counted.
        slope: Of its Platt scaling, which is fitted to these counts unless the model came finished.
        intercept: Likewise.
        counts: Patients as classes x bins.
        deviation: Of the noise in each count.
    """

    edges: list[float]
    threshold: float | None
    slope: float | None = None
    intercept: float | None = None
    counts: Matrix = []
    deviation: float = 0

    @property
    def by_endpoint(self) -> list[Self]:
        """The histogram of each endpoint. With several, their `edges` and `counts` follow each other."""
        size = len(self.counts[0]) - 1
        parts = (
            (self.edges[place * size :][:size], self.counts[2 * place :][:2]) for place in range(len(self.counts) // 2)
        )
        return [self.model_copy(update={"edges": edges, "counts": counts}) for edges, counts in parts]
