"""The one way out of a site. Every reply and streamed figure is cut down to the sharing level here, and logged."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, get_args

from fedmolar.data.fingerprint import arrays_hash
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.envelopes import Answer
from fedmolar.protocol.messages import CurvePoint
from fedmolar.protocol.tasks import DescribeReply, ModelReply, Reply
from fedmolar.settings.schema import FederationSettings, SharingLevel
from fedmolar.site.folder import timestamp
from fedmolar.site.policy import SitePolicy

_LEVELS: tuple[SharingLevel, ...] = get_args(SharingLevel)
_SECURE, _EPSILON, _BOUNDED = "secure sums", "epsilon", "bounded"
_BOTH, _ALL = (_SECURE, _EPSILON), (_SECURE, _EPSILON, _BOUNDED)


class Part(NamedTuple):
    """When a part of a reply may leave.

    Attributes:
        level: The least sharing level that lets it out.
        even_under: The protections under which it still leaves. Under secure sums, a sum over training cases must
            travel masked, as an update. Under an epsilon, `redact` takes the training cases out of what leaves.
            In a bounded study a part leaves only if, after that, it depends on no patient.
        words: What it is, for the site's own people.
    """

    level: SharingLevel
    even_under: tuple[str, ...]
    words: str


# A part that is not listed here never leaves.
PARTS = {
    "offer": Part(
        "summaries", _ALL, "Under secure sums, the site's certificate and public keys that it has made for the study"
    ),
    "update_norm": Part("summaries", (_SECURE,), "Under secure sums, the length of each update"),
    "description": Part(
        "summaries",
        _ALL,
        "What the site shares, its number of training cases, class names, crop recipe and one hash of all its data",
    ),
    "size": Part("summaries", _BOTH, "How many cases are held out, and whether a class of them is below min_cases"),
    "counts": Part("summaries", _BOTH, "The number of cases of each class in each split"),
    "appearance": Part(
        "summaries", (), "Sums and cross-products of 54 traits of the training images' layout and texture"
    ),
    "curve": Part("summaries", (_SECURE,), "Training loss, and validation loss, accuracy and AUC, by epoch"),
    "cost": Part(
        "summaries",
        _ALL,
        "The device's model name and whether its GPU works, precision, threads, images trained on and seconds spent",
    ),
    "penalty": Part("summaries", _BOTH, "The penalty that a head of the site's own was fitted with"),
    "error": Part("summaries", _ALL, "After an error, its kind; the full text stays in the site's errors.log"),
    "summaries": Part(
        "summaries",
        _BOTH,
        "Each model's AUC, their covariance, the held-out cases and patients of each class, and confusion counts at "
        "fixed thresholds and at a finished model's own",
    ),
    "masked": Part(
        "summaries", _BOTH, "In a pool of small sites, those summaries under masks, and then none of its own"
    ),
    "histograms": Part("histograms", _BOTH, "A histogram of each model's scores for each class"),
    "placements": Part("histograms", _BOTH, "Sums and cross-products of placement values for each class"),
    "cases": Part(
        "cases", _BOTH, "Each case's label, subclass, split and a number for its patient, without names or ids"
    ),
    "scores": Part("cases", _BOTH, "Each model's logit for each case"),
}


class Noise(NamedTuple):
    """What the log says of one noisy sum, so that anyone can work out the site's epsilon from it.

    Attributes:
        model: The key of the model that it is for.
        step: Its place in that model's series. A step that is sent again holds the same values.
        split: Whose sum it is. One patient of that split can move it by a length of 1 at most.
        deviation: Of the Gaussian noise that this site added to each value.
        sharers: How many sites' noise, each as much, the guarantee counts on.
    """

    model: str
    step: int
    split: str
    deviation: float
    sharers: int


@dataclass
class Outgoing:
    """What a task would like to send for one site."""

    reply: Reply
    update: Arrays = field(default_factory=dict)  # The site's part in a federated model.
    own_model: Arrays = field(default_factory=dict)
    rarest: Mapping[str, int] = field(default_factory=dict)  # `SiteContext.rarest` of each split behind the curve.
    masked: bool = False  # Whether `update` is.
    noise: Sequence[Noise] = ()  # That of differential privacy in `update`.


class Gate:
    """What one site lets out in one study.

    Args:
        policy: The site's.
        asked: The study's. It can only lower what the policy allows.
        log: The file to which every message is added.
        secure: Whether the study has secure sums.
        private: Whether it has an epsilon.
        redaction: A real site's, under an epsilon.
        bounded: Whether it is a real site's in a bounded study.
    """

    def __init__(
        self,
        policy: SitePolicy,
        asked: FederationSettings,
        log: Path | None,
        secure: bool = False,
        private: bool = False,
        redaction: Callable[[Reply], None] | None = None,
        bounded: bool = False,
    ) -> None:
        self._protections = {name for name, is_on in zip(_ALL, (secure, private, bounded), strict=True) if is_on}
        self.log, self._redaction = log, redaction
        self.level = min(policy.sharing, asked.sharing, key=_LEVELS.index)
        self.shares_models = policy.share_local_models and asked.share_local_models and not self._protections
        self.min_cases = 0 if self.level == "cases" else policy.min_cases
        self.pool: Sequence[str] = ()  # The sites with which it reports as one, from whose total none may be taken.
        self._least_images = policy.min_cases  # At any level: none of them covers the traits of an image.

    def allows(self, name: str) -> bool:
        """Return whether the part of a reply with this `name` may leave."""
        if (part := PARTS.get(name)) is None or (self.pool and (name == "summaries" or part.level != "summaries")):
            return False
        return self._protections <= set(part.even_under) and _LEVELS.index(part.level) <= _LEVELS.index(self.level)

    def release(self, outgoing: Outgoing, heading: Mapping[str, object], pooled: bool = False) -> Answer[Reply]:
        """Return what may leave of `outgoing`, and log it under `heading`.

        `pooled` marks the simulated site of centralized learning, whose model is nobody's own.
        """
        reply = type(outgoing.reply)(**{part: value for part, value in outgoing.reply if self.allows(part)})
        if isinstance(reply, DescribeReply):
            small = {(count.fold, count.split) for count in reply.counts if self._withholds(count.split, count.n)}
            reply.counts = [count for count in reply.counts if (count.fold, count.split) not in small]
            described = (reply.appearance or {}).items()
            reply.appearance = {fold: sums for fold, sums in described if sums.images >= self._least_images} or None
        if isinstance(reply, ModelReply):
            reply.curve = [self._without_small_splits(point, outgoing.rarest) for point in reply.curve]
            if outgoing.rarest.get("train", self.min_cases) < self.min_cases:
                # After upsampling, the number of images would give the withheld class counts away.
                reply.cost = reply.cost.model_copy(update={"images": 0})
        if self._redaction:
            self._redaction(reply)
        applied = {_SECURE: outgoing.masked, _EPSILON: outgoing.noise, _BOUNDED: outgoing.noise}
        update = outgoing.update if all(applied[protection] for protection in self._protections) else {}
        arrays = update | (outgoing.own_model if self.shares_models or pooled else {})
        noted = {"noise": [noise._asdict() for noise in outgoing.noise]} if outgoing.noise else {}
        self._record({**heading, **noted}, reply.parts(), arrays)
        return Answer(reply, arrays)

    def release_error(self, cause: str, heading: Mapping[str, object]) -> str:
        """Log the `cause` of an error under `heading`, and return what is sent."""
        try:
            self._record(heading, {"error": cause}, {})
        except OSError as error:
            return f"it cannot write to its own folder: {error.strerror}."
        return cause

    def _withholds(self, split: str, rarest: int) -> bool:
        return rarest < self.min_cases or (bool(self.pool) and split != "train")

    def _without_small_splits(self, point: CurvePoint, rarest: Mapping[str, int]) -> CurvePoint:
        enough = tuple(split for split, cases in rarest.items() if not self._withholds(split, cases))
        figures = {name: value for name, value in point.figures.items() if name.startswith(enough)}
        return CurvePoint(epoch=point.epoch, **figures)

    def _record(self, heading: Mapping[str, object], sent: Mapping[str, object], arrays: Arrays) -> None:
        if self.log is None:
            return
        entry = {"time": timestamp(), **heading, "sent": sent}
        if arrays:
            size = sum(array.nbytes for array in arrays.values())
            entry["weights"] = {"arrays": len(arrays), "bytes": size, "sha256": arrays_hash(arrays)}
        with self.log.open("a", encoding="utf-8") as log:
            log.write(json.dumps(entry, ensure_ascii=False) + "\n")
