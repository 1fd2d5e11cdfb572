"""Each thing that the server can ask of a site, with the reply that it gets.

A reply's part is None where the site's sharing level withholds it.
"""

from __future__ import annotations

from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from fedmolar.data.images.appearance import Appearance
from fedmolar.models.architecture import Architecture
from fedmolar.protocol.messages import CaseList, ComputeCost, Count, CurvePoint, Description, KeyOffer, Message, Scores
from fedmolar.protocol.plan import Training
from fedmolar_analysis.messages import PlacementSums, PooledHistograms, SiteHistograms, SiteSummaries

# NVFlare's names for the tasks. Job folders already issued list exactly these, so a new request borrows one.
TASK_NAMES = ("describe", "train", "submit_model", "validate", "summarize", "placements", "report")


class Reply(Message):
    """By itself, it says only that the task is done."""

    def parts(self) -> dict[str, Any]:
        """The parts that are there, as JSON."""
        return {name: part for name, part in self.model_dump(mode="json").items() if part is not None}


class KeyReply(Reply):
    offer: KeyOffer


class DescribeReply(Reply):
    description: Description
    counts: list[Count]
    cases: CaseList | None = None
    appearance: dict[int, Appearance] | None = None  # Of the training images, by fold.


class ModelReply(Reply):
    curve: list[CurvePoint] = []  # noqa: RUF012 (pydantic copies defaults)
    cost: ComputeCost
    update_norm: float | None = None  # Under secure sums, where the server cannot measure it.


class ScoreReply(ModelReply):
    scores: Scores | None = None


class HeadReply(ModelReply):
    penalty: float


class SumsReply(Reply):
    """The sums are its arrays, named by each question's place in the request."""

    seconds: float


class SummariesReply(Reply):
    summaries: SiteSummaries
    histograms: SiteHistograms | None = None


class PlacementsReply(Reply):
    placements: PlacementSums | None = None


ReplyT = TypeVar("ReplyT", bound=Reply)


class Request(Message, Generic[ReplyT]):
    task: ClassVar[str]
    reply_type: ClassVar[type[Reply]]

    @property
    def trainings(self) -> list[Training]:
        """The models that the request is about."""
        return []


class OfferKey(Request[KeyReply]):
    """Make a fresh exchange key for secure sums."""

    task, reply_type = "describe", KeyReply


class AcceptRoster(Request[Reply]):
    """Check the keys of the whole roster, and mask with them from now on."""

    task, reply_type = "describe", Reply
    offers: dict[str, KeyOffer]


class Propose(Request[Reply]):
    """Say whether the site's policy lets it take part. A site that refuses this refuses every later request too."""

    task, reply_type = "describe", Reply


class Describe(Request[DescribeReply]):
    """Say what the site holds, before anything trains."""

    task, reply_type = "describe", DescribeReply
    # By real site, the models that it scored in the study's earlier jobs.
    scored: dict[str, list[Training]] = Field(default_factory=dict)


class ModelRequest(Request[ReplyT], Generic[ReplyT]):
    training: Training
    architecture: Architecture
    encoder: str = ""  # Names the encoder, if the model is a head on a frozen one.
    rounds_done: int = 0
    state_round: int | None = None  # The last round of this site's that the server accepted.
    validate_first: bool = False  # Whether the model that is sent still lacks its point on the validation curve.

    @property
    def trainings(self) -> list[Training]:
        return [self.training]


class TrainRound(ModelRequest[ModelReply]):
    """Train the next round. If it is a federated one, the update comes back."""

    task, reply_type = "train", ModelReply


class SettleOwnModel(ModelRequest[ModelReply]):
    """Choose the site's own final weights. They come back if the site shares them."""

    task, reply_type = "submit_model", ModelReply


class Validate(ModelRequest[ModelReply]):
    """Give the validation figures of the weights that are sent."""

    task, reply_type = "validate", ModelReply
    on_curve: bool = True  # False for the global model of an arm whose curves show the sites' own.


class Score(ModelRequest[ScoreReply]):
    """Score the held-out cases with a final model."""

    task, reply_type = "validate", ScoreReply
    weights: Literal["sent", "own"]
    appearance: Appearance | None = None  # For the model file that the site keeps.


class ScoreFrozen(Request[ScoreReply]):
    """Score every case with one of a validation's finished models, whose weights are sent."""

    task, reply_type = "validate", ScoreReply
    model: str


class Encode(Request[ModelReply]):
    """Compute the features of every case with the encoder that is sent."""

    task, reply_type = "train", ModelReply
    encoder: str
    architecture: Architecture
    needed_by: list[Training]

    @property
    def trainings(self) -> list[Training]:
        return self.needed_by


class Question(Message):
    """One sum that one fit needs next."""

    training: Training
    encoder: str
    sites: list[str]
    wanted: Literal["moments", "training", "validation", "noisy"]  # Under epsilon, `step` says which noisy sum.
    penalty: float = Field(ge=0)
    step: int = Field(0, ge=0)  # Counts the questions of one fit.


class SumOverCases(Request[SumsReply]):
    """Answer the questions of several fits at once."""

    task, reply_type = "train", SumsReply
    questions: list[Question]

    @property
    def trainings(self) -> list[Training]:
        return [question.training for question in self.questions]


class FitOwnHead(ModelRequest[HeadReply]):
    """Fit a head of the site's own. It comes back if the site shares it."""

    task, reply_type = "submit_model", HeadReply
    penalty: float | None = None  # Given with a shared head to deviate from. Without one, the site fits alone.


class Summarize(Request[SummariesReply]):
    task, reply_type = "summarize", SummariesReply


class SumPlacements(Request[PlacementsReply]):
    task, reply_type = "placements", PlacementsReply
    pooled: PooledHistograms


class WriteOwnReport(Request[Reply]):
    task, reply_type = "report", Reply
    cautions: list[str] = []  # noqa: RUF012 (pydantic copies defaults)


REQUESTS: dict[str, type[Request]] = {
    kind.__name__: kind
    for kind in (
        *(OfferKey, AcceptRoster, Propose),
        *(Describe, TrainRound, SettleOwnModel, Validate, Encode, SumOverCases, FitOwnHead),
        *(Score, ScoreFrozen, Summarize, SumPlacements, WriteOwnReport),
    )
}
