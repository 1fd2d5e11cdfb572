"""Each thing that the server can ask of a site, with the reply that it gets.

A request's class name is the name of its task, in NVFlare and in a site's `sent.jsonl`. `site/tasks.py` names its
handler. A reply's part is None where the site withholds it.
"""

from __future__ import annotations

from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import Field, model_validator

from fedmolar.data.fingerprint import arrays_hash, digest
from fedmolar.data.images.appearance import Appearance
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import ModelInfo
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.messages import CaseList, ComputeCost, Count, CurvePoint, Description, KeyOffer, Message, Scores
from fedmolar.protocol.plan import Training
from fedmolar_analysis.evidence.messages import PlacementSums, PooledHistograms, SiteHistograms, SiteSummaries


class Reply(Message):
    """By itself, it says only that the task is done."""

    def parts(self) -> dict[str, Any]:
        """Return the parts that are there, as JSON."""
        return {name: part for name, part in self.model_dump(mode="json").items() if part is not None}


class KeyReply(Reply):
    """A site's exchange key."""

    offer: KeyOffer


class DescribeReply(Reply):
    """What a site holds."""

    description: Description
    counts: list[Count] = Field(default_factory=list)
    cases: CaseList | None = None
    appearance: dict[int, Appearance] | None = None  # Of the training images, by fold.

    @model_validator(mode="after")
    def _labels_are_classes(self) -> Self:
        if self.cases and max(self.cases.label, default=0) >= len(self.description.classes):
            raise ValueError("a label is none of the classes")
        return self


class ModelReply(Reply):
    """What work on a model cost, and what came of it."""

    curve: list[CurvePoint] = Field(default_factory=list)
    cost: ComputeCost
    update_norm: float | None = None  # Under secure sums, where the server cannot measure it.
    scores: Scores | None = None  # To `Score`.
    penalty: float | None = None  # To `FitOwnHead`.


class SummariesReply(Reply):
    """What stands in for the scores of single cases."""

    summaries: SiteSummaries
    histograms: SiteHistograms | None = None


class PlacementsReply(Reply):
    """A site's part of the pooled AUCs' covariance."""

    placements: PlacementSums | None = None


class Size(Message):
    """Whether a site is `too_small` for figures of its own under its `min_cases`, and how many cases it holds out."""

    too_small: bool
    min_cases: int
    held_out: int


class SizeReply(Reply):
    """A site that does not train gives none."""

    size: Size | None = None


class MaskedReply(Reply):
    """A site's part in the figures of a pool, as `Masker.mask` gives it."""

    masked: dict[str, list[list[int]]]


ReplyT = TypeVar("ReplyT", bound=Reply, covariant=True)


class Request(Message, Generic[ReplyT]):
    """A request names the type of its reply in brackets."""

    @classmethod
    def reply_type(cls) -> type[ReplyT]:
        """Return the type of its reply."""
        return vars(cls.__base__)["__pydantic_generic_metadata__"]["args"][0]

    @property
    def task(self) -> str:
        """The name under which it travels."""
        return type(self).__name__

    @property
    def trainings(self) -> list[Training]:
        """The models that it is about."""
        return []


class OfferKey(Request[KeyReply]):
    """Make a fresh exchange key for secure sums."""


class AcceptRoster(Request[Reply]):
    """Check the keys of the whole roster, and mask with them from now on."""

    offers: dict[str, KeyOffer]


class Propose(Request[Reply]):
    """Say whether the site's policy lets it take part. A site that refuses this refuses every later request too."""


class CheckSize(Request[SizeReply]):
    """Say whether the site is too small for figures of its own."""


class SumCounts(Request[MaskedReply]):
    """Join the pool of these `sites` for the whole study, and add the test cases of each class to its total."""

    sites: list[str]


class SumFigures(Request[MaskedReply]):
    """Add the site's summaries to the total of its pool."""

    sites: list[str]


class Describe(Request[DescribeReply]):
    """Say what the site holds, before anything trains."""

    # By real site, the models that it scored in the study's earlier jobs.
    scored: dict[str, list[Training]] = Field(default_factory=dict)


class ModelRequest(Request[ReplyT], Generic[ReplyT]):
    """A request about one model."""

    training: Training
    architecture: Architecture
    encoder: str = ""  # Its `encoder_id`, if the model is a head.
    rounds_done: int = 0
    state_round: int | None = None  # The last round of this site's that the server accepted.
    validate_first: bool = False  # Whether the model that is sent still lacks its point on the validation curve.

    @property
    def trainings(self) -> list[Training]:
        """That one model."""
        return [self.training]


class TrainRound(ModelRequest[ModelReply]):
    """Train the next round. If it is a federated one, the update comes back."""


class SettleOwnModel(ModelRequest[ModelReply]):
    """Choose the site's own final weights. They come back if the site shares them."""


class Validate(ModelRequest[ModelReply]):
    """Give the figures, on the validation split, of the weights that are sent."""

    on_curve: bool = True  # False for the global model of an arm whose curves show the sites' own.


class Score(ModelRequest[ModelReply]):
    """Score the held-out cases with a final model."""

    weights: Literal["sent", "own"]
    appearance: Appearance | None = None  # For the model file that the site keeps.
    edges: list[float] = Field(default_factory=list)  # In a bounded study, those of the noisy histogram that it gets.


class Encode(Request[ModelReply]):
    """Compute the features of every case with the encoder that is sent."""

    encoder: str
    architecture: Architecture
    needed_by: list[Training]

    @property
    def trainings(self) -> list[Training]:
        """One head of each variant that stands on this encoder."""
        return self.needed_by


class Question(Message):
    """One sum that one fit needs next."""

    training: Training
    encoder: str
    sites: list[str]
    wanted: str  # One of the sums that site/heads.py gives. Under an epsilon it is `noisy`, and `step` says which.
    penalty: float = Field(ge=0)
    step: int = Field(0, ge=0)  # Counts the questions of one fit.


class SumOverCases(Request[ModelReply]):
    """Answer the questions of several fits at once. The sums come as arrays, named by each question's place."""

    questions: list[Question]

    @property
    def trainings(self) -> list[Training]:
        """The heads that are being fitted."""
        return [question.training for question in self.questions]


class FitOwnHead(ModelRequest[ModelReply]):
    """Fit a head of the site's own. It comes back if the site shares it."""

    penalty: float | None = None  # Given with a shared head to deviate from. Without one, the site fits alone.


class Summarize(Request[SummariesReply]):
    """Summarise the site's scores of every model."""


class SumPlacements(Request[PlacementsReply]):
    """Place the site's test cases in the histograms of all sites together, and sum those placement values."""

    pooled: PooledHistograms


class WriteOwnReport(Request[Reply]):
    """Write the site's own run folder, which stays there, with the study's `result` and its `model` to use."""

    result: str = ""
    model: ModelInfo | None = None
    cautions: list[str] = Field(default_factory=list)


# By the name of its task.
REQUESTS: dict[str, type[Request]] = {
    name: kind
    for name, kind in globals().items()
    if isinstance(kind, type) and issubclass(kind, Request) and "Request" not in name  # Those are bases.
}


def encoder_id(architecture: Architecture, weights: Arrays) -> str:
    """Return the name by which requests know a frozen encoder, so that its `weights` have to travel only once."""
    encoder = {name: array for name, array in weights.items() if not name.startswith("head.")}
    return digest([architecture.model_dump(mode="json"), arrays_hash(encoder)])
