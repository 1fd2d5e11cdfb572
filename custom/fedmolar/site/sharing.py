"""The one way out of a site. Every reply and streamed figure is cut down to the sharing level here, and logged."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from fedmolar.data.fingerprint import arrays_hash
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.envelopes import Answer
from fedmolar.protocol.messages import CurvePoint
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import DescribeReply, ModelReply, Reply
from fedmolar.settings.schema import FederationSettings, SharingLevel
from fedmolar.site.concealment import Concealment
from fedmolar.site.policy import SitePolicy

LEVELS: tuple[SharingLevel, ...] = get_args(SharingLevel)
# Each part of a reply: the level it needs, and what it is in plain words. A part not listed here never leaves.
PARTS: dict[str, tuple[SharingLevel, str]] = {
    "offer": ("summaries", "Under secure sums, the site's certificate, a signed public key and a random token"),
    "update_norm": ("summaries", "Under secure sums, the length of each update"),
    "description": (
        "summaries",
        "What the site shares, its number of training cases, class names, crop recipe and one hash of all its data",
    ),
    "counts": ("summaries", "The number of cases of each class in each split"),
    "appearance": ("summaries", "Sums and cross-products of 54 traits of the training images' layout and texture"),
    "curve": ("summaries", "Training loss, and validation loss, accuracy and AUC, by epoch"),
    "cost": (
        "summaries",
        "The device's model name and whether its GPU works, precision, threads, images trained on and seconds spent",
    ),
    "seconds": ("summaries", "The time spent on each sum of an exact arm"),
    "penalty": ("summaries", "The penalty that a head of the site's own was fitted with"),
    "error": ("summaries", "After a fault, its kind; the full text stays in the site's errors.log"),
    "summaries": (
        "summaries",
        "Each model's AUC, their covariance, and confusion counts at fixed thresholds and at a finished model's own",
    ),
    "histograms": ("histograms", "A histogram of each model's scores for each class"),
    "placements": ("histograms", "Sums and cross-products of placement values for each class"),
    "cases": ("cases", "Each case's label, subclass, split and a number for its patient, without names or ids"),
    "scores": ("cases", "Each model's logit for each case"),
}
# Only these leave under secure sums. Any other sum over training cases must travel masked, as an update.
_UNDER_SECURE_SUMS = {
    *("offer", "update_norm", "description", "counts", "curve", "cost", "seconds", "penalty", "error"),
    *("summaries", "histograms", "placements", "cases", "scores"),
}
# Only these leave under differential privacy, and `Concealment` takes the training cases out of them.
_UNDER_EPSILON = {
    *("offer", "description", "counts", "cost", "seconds", "penalty", "error"),
    *("summaries", "histograms", "placements", "cases", "scores"),
}


@dataclass
class Outgoing:
    """What a task would like to send for one site."""

    reply: Reply
    update: Arrays = field(default_factory=dict)  # The site's part in a federated model.
    own_model: Arrays = field(default_factory=dict)
    rarer_class: Mapping[str, int] = field(default_factory=dict)  # By split: the cases behind the curve.
    masked: bool = False  # Whether `update` is.
    noisy: bool = False  # Whether `update` has the noise of differential privacy.


# Sends a point of a model's curve while its task is still running.
Stream = Callable[[Training, Outgoing], None]


class Gate:
    def __init__(
        self,
        policy: SitePolicy,
        asked: FederationSettings,
        log: Path | None,
        secure: bool = False,
        private: bool = False,
        concealment: Concealment | None = None,
    ) -> None:
        self.secure, self.private, self._concealment = secure, private, concealment
        self.level = min(policy.sharing, asked.sharing, key=LEVELS.index)
        self.shares_models = policy.share_local_models and asked.share_local_models and not (secure or private)
        self.min_cases = 0 if self.level == "cases" else policy.min_cases
        self._least_images = policy.min_cases  # At any level: none of them covers the traits of an image.
        self._log = log

    def allows(self, part: str) -> bool:
        if (self.secure and part not in _UNDER_SECURE_SUMS) or (self.private and part not in _UNDER_EPSILON):
            return False
        return part in PARTS and LEVELS.index(PARTS[part][0]) <= LEVELS.index(self.level)

    def release(self, outgoing: Outgoing, heading: Mapping[str, object], pooled: bool = False) -> Answer[Reply]:
        """Cut a reply down to what may leave, and log it under `heading`.

        `pooled` marks the simulated site of centralized learning, whose model is nobody's own.
        """
        reply = type(outgoing.reply)(**{part: value for part, value in outgoing.reply if self.allows(part)})
        if isinstance(reply, DescribeReply):
            small = {(count.fold, count.split) for count in reply.counts if count.n < self.min_cases}
            reply.counts = [count for count in reply.counts if (count.fold, count.split) not in small]
            enough = {
                fold: sums for fold, sums in (reply.appearance or {}).items() if sums.images >= self._least_images
            }
            reply.appearance = enough or None
        if isinstance(reply, ModelReply):
            reply.curve = [self._without_small_splits(point, outgoing.rarer_class) for point in reply.curve]
            if outgoing.rarer_class.get("train", self.min_cases) < self.min_cases:
                # After upsampling, the number of images would give the withheld class counts away.
                reply.cost = reply.cost.model_copy(update={"images": 0})
        if self._concealment:
            self._concealment.apply(reply)
        protected = (outgoing.masked or not self.secure) and (outgoing.noisy or not self.private)
        update = outgoing.update if protected else {}
        arrays = update | (outgoing.own_model if self.shares_models or pooled else {})
        self._record(heading, reply.parts(), arrays)
        return Answer(reply, arrays)

    def release_fault(self, cause: str, heading: Mapping[str, object]) -> str:
        try:
            self._record(heading, {"error": cause}, {})
        except OSError as error:
            return f"it cannot write to its own folder: {error.strerror}."
        return cause

    def _without_small_splits(self, point: CurvePoint, rarer_class: Mapping[str, int]) -> CurvePoint:
        enough = tuple(split for split, cases in rarer_class.items() if cases >= self.min_cases)
        return CurvePoint(
            epoch=point.epoch, **{name: v for name, v in point.figures.items() if name.startswith(enough)}
        )

    def _record(self, heading: Mapping[str, object], sent: Mapping[str, object], arrays: Arrays) -> None:
        if self._log is None:
            return
        entry = {"time": datetime.now(UTC).isoformat(timespec="seconds"), **heading, "sent": sent}
        if arrays:
            entry["weights"] = _describe_arrays(arrays)
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("a", encoding="utf-8") as log:
            log.write(json.dumps(entry, ensure_ascii=False) + "\n")


def _describe_arrays(arrays: Arrays) -> dict[str, object]:
    size = sum(array.nbytes for array in arrays.values())
    return {"arrays": len(arrays), "bytes": size, "sha256": arrays_hash(arrays)}
