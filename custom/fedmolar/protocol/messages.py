"""Everything that the server and a site say to each other, apart from weights."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, PositiveInt

from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.plan import Training
from fedmolar.settings.schema import SharingLevel
from fedmolar_analysis.roles import POOLED

Split = Literal["train", "validation", "test"]
# The prefixes under which arrays travel in one message.
MODEL, EXTRAS = "model", "extras"


class Task(StrEnum):
    DESCRIBE = "describe"
    TRAIN = "train"
    SUBMIT_MODEL = "submit_model"
    VALIDATE = "validate"
    SUMMARIZE = "summarize"
    PLACEMENTS = "placements"
    REPORT = "report"


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Request(Message):
    sites: list[str]
    training: Training | None = None
    round: int = 0  # The round to train, counted from 0; in other tasks, how many rounds are done.
    state_round: int | None = None  # The last round of this site's that the server accepted.
    score: bool = False  # Whether the model is final, and scores every case.
    curve: bool = False  # Whether to add a point to the validation curve.
    finished: list[str] = []  # Trainings whose state a site may delete.
    pooled: dict[str, Any] | None = None


class Description(Message):
    sharing: SharingLevel
    training_cases: dict[int, int]  # By fold; empty at a site that only tests.
    data_hash: str
    classes: tuple[str, str]
    phantoms: bool
    crop_recipe: str | None = None


class Count(Message):
    fold: int
    split: Split
    label: int
    n: int


class CurvePoint(Message):
    epoch: PositiveInt
    train_loss: float | None = None
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    validation_auc: float | None = None

    @property
    def figures(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True, exclude={"epoch"})


class Effort(Message):
    device: str
    precision: str
    threads: int
    seconds: float
    training_seconds: float = 0  # The part of `seconds` spent in the training loop.
    images: int = 0
    graph_failed: bool = False


class CaseList(Message):
    """A site's cases in its own order. A case is known by its place in the list, and a patient by a number."""

    patient: list[int]
    label: list[Literal[0, 1]]
    subclass: list[str]
    split: dict[int, list[Split]]


class Scores(Message):
    case: list[int]
    split: list[Split]
    logit: list[float]


class Reply(Message):
    description: Description | None = None
    counts: list[Count] | None = None
    curve: list[CurvePoint] | None = None
    effort: Effort | None = None
    summaries: dict[str, Any] | None = None
    histograms: dict[str, Any] | None = None
    placements: dict[str, Any] | None = None
    cases: CaseList | None = None
    scores: Scores | None = None
    error: str | None = None


@dataclass
class Answer:
    """The replies of the sites in one request. Arrays come only when there is one site."""

    replies: dict[str, Reply]
    arrays: Arrays = field(default_factory=dict)


class SiteFailure(Exception):
    """A site raised, died, fell silent or sent something unusable."""

    def __init__(self, sites: list[str], cause: str, status: str = "missing") -> None:
        who = "The pooled site of centralized learning" if sites == [POOLED] else f"Site {', '.join(sites)}"
        super().__init__(f"{who} {cause}")
        self.cause, self.status = cause, status


class Federation(Protocol):
    """The server's way to the sites."""

    def ask(self, task: Task, request: Request, arrays: Arrays | None = None) -> Answer:
        """Wait for the answer, or raise SiteFailure. Many threads may ask at once."""

    def log_scalars(self, run: str, figures: dict[str, float], step: int) -> None: ...

    def stop(self) -> None:
        """Make every waiting and later `ask` raise."""
