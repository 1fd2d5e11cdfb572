"""The parts that requests and replies are made of. Weights travel beside them, as arrays."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from fedmolar.settings.schema import WIDE, SharingLevel

Split = Literal["train", "validation", "test"]
# The prefixes under which arrays travel in one message.
MODEL, EXTRAS, SUMS = "model", "extras", "sums"


class Message(BaseModel):
    """Whatever travels. An unknown field, NaN or infinity is refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Description(Message):
    """What the server must know of a site to conduct a study."""

    sharing: SharingLevel
    shares_models: bool  # Whether a model trained at this site alone may leave it.
    shares_noise: bool = False  # Whether it adds only its share of the noise to a secure sum.
    training_cases: dict[int, NonNegativeInt | None]  # By fold; None if withheld; empty at a site that only tests.
    data_hash: str
    fixed_split: bool  # Whether the manifest gives every case's split, so that seed and fold move no test case.
    classes: tuple[str, ...]
    phantoms: bool
    reviewed: bool = False  # Whether its manifest comes from `fedmolar review`.
    crop_recipe: str | None = None
    view: str = Field(WIDE, pattern="^[a-z]{1,20}$")


class KeyOffer(Message):
    """A site's public exchange key for one job, sealed and signed as `privacy.signatures` explains."""

    key: str = Field(pattern="^[0-9a-f]{64}$")
    token: str = Field(pattern="^[0-9a-f]{64}$")  # The same for as long as the site remembers the study.
    seal: str
    signature: str = ""  # A simulated site has no kit, and so lacks these two.
    certificate: str = ""


class Count(Message):
    """The number of a class's cases in one split."""

    fold: int
    split: Split
    label: int
    n: int


class CurvePoint(Message):
    """A model's figures after an epoch."""

    epoch: PositiveInt
    train_loss: float | None = None
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    validation_auc: float | None = None

    @property
    def figures(self) -> dict[str, float]:
        """Those that are there, by name."""
        return self.model_dump(exclude_none=True, exclude={"epoch"})


class ComputeCost(Message):
    """What a task ran on, and how long it took."""

    device: str | None = None  # None for work on features, which is done in NumPy.
    precision: str = "fp32"
    threads: int = 1
    seconds: float
    training_seconds: float = 0  # The part of `seconds` spent in the training loop.
    images: int = 0
    graph_failed: bool = False
    lost_gpu: bool = False  # It has a GPU that cannot be used, and computes on its CPU.


class CaseList(Message):
    """A site's cases in its own order. A case is known by its place in the list, and a patient by a number."""

    patient: list[int]
    label: list[NonNegativeInt]
    subclass: list[str]
    split: dict[int, list[Split]]


class Scores(Message):
    """A model's logits for some of a site's cases, each known by its place."""

    case: list[NonNegativeInt]
    split: list[Split]
    logit: list[float] | list[list[float]]  # With more than two classes, one for each.
