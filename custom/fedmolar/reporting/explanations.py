"""Heat maps over a run's test cases, summed up as it goes so that memory does not grow with them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import torch

from fedmolar.models.backbone import Backbone
from fedmolar.models.linear_probe import GridHead, LinearProbe
from fedmolar.training.scoring import BATCH_SIZE, CoarseMaps, coarse_maps, features, image_key
from fedmolar_analysis.gradcam import as_heat, heat_in_boxes, randomised, rank_correlations

KINDS = {"True negative": (0, 0), "True positive": (1, 1), "False positive": (0, 1), "False negative": (1, 0)}
EXAMPLES = 2
RANDOMISED_CASES = 32
_LARGEST_TILE = 128


@dataclass(frozen=True, eq=False)
class CasesToExplain:
    """Preprocessed images in a seeded random order, so that the first of any kind are a fair sample of it."""

    images: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray  # (N, 4), NaN where the region of interest is not known.


@dataclass(eq=False)
class Kind:
    """One cell of the confusion matrix. An example is (case, image, map)."""

    count: int = 0
    image_sum: np.ndarray | int = 0
    heat_sum: np.ndarray | int = 0
    examples: list[tuple[int, np.ndarray, np.ndarray]] = field(default_factory=list)

    def add(self, case: int, image: np.ndarray, heat: np.ndarray) -> None:
        self.count += 1
        self.image_sum, self.heat_sum = self.image_sum + image, self.heat_sum + heat
        self.examples = sorted([*self.examples, (case, image, heat)], key=lambda example: example[0])[:EXAMPLES]


@dataclass(eq=False)
class Explanation:
    """One model's maps. The arrays have a value for each case, NaN where there is none."""

    method: str  # Completes "Each map shows".
    kinds: dict[str, Kind]
    flat: int
    share: np.ndarray
    share_randomised: np.ndarray
    correlation: np.ndarray


@dataclass(eq=False)
class Subject:
    """A model file. It is loaded only for what the maps that scoring kept cannot answer."""

    load: Callable[[], Backbone]
    kept: CoarseMaps | None = None

    @cached_property
    def network(self) -> Backbone:
        return self.load()

    @property
    def probe(self) -> LinearProbe | None:
        return self.network if not self.kept and isinstance(self.network, LinearProbe) else None


class MapMaker:
    """Heat maps of one set of images, with the work that several models have in common done once.

    Heads on the same frozen encoder share its features. Every model is held against the same draw of random weights.
    """

    def __init__(self, images: np.ndarray) -> None:
        self._images = images
        self._features: dict[str, dict[int, np.ndarray]] = {}  # By encoder, then by case.
        self._encoders: WeakKeyDictionary[LinearProbe, str] = WeakKeyDictionary()
        self._keys = [image_key(image) for image in images]
        self._randomised: Subject | None = None

    def of(self, subject: Subject, cases: np.ndarray, units: np.ndarray) -> np.ndarray:
        if probe := subject.probe:
            return self._of_head(probe, probe.head, cases, units)
        known = subject.kept.by_image if subject.kept else {}
        if new := [case for case in cases if self._keys[case] not in known]:
            fresh = coarse_maps(subject.network, self._images[new])
            subject.kept = CoarseMaps(fresh.layer, known := known | fresh.by_image)
        chosen = [known[self._keys[case]][unit] for case, unit in zip(cases, units, strict=True)]
        return as_heat(torch.tensor(np.stack(chosen)), self._images.shape[1:])

    def by_chance(self, like: Subject, cases: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The maps with all that was learned drawn at random: the whole network, or the head on a frozen encoder."""
        if probe := like.probe:
            return self._of_head(probe, probe.head.randomised(), cases, units)
        if self._randomised is None:
            network = randomised(like.network)
            self._randomised = Subject(lambda: network)
        return self.of(self._randomised, cases, units)

    def _of_head(self, probe: LinearProbe, head: GridHead, cases: np.ndarray, units: np.ndarray) -> np.ndarray:
        if probe not in self._encoders:
            self._encoders[probe] = probe.fingerprint()
        known = self._features.setdefault(self._encoders[probe], {})
        if new := [case for case in cases if case not in known]:
            known.update(zip(new, features(probe, self._images[new]), strict=True))
        cells = head.contributions(torch.tensor(np.stack([known[case] for case in cases]), device=head.weight.device))
        return as_heat(cells[range(len(cases)), units.tolist()], self._images.shape[1:])


def explain(
    subjects: Mapping[Subject, np.ndarray], cases: CasesToExplain, calls: np.ndarray, maker: MapMaker
) -> Explanation:
    """`subjects` gives the cases that each one scores. `calls` is the model's decision, and the unit explained."""
    method = _method(next(iter(subjects)), cases.images[0])
    found = Explanation(method, {name: Kind() for name in KINDS}, 0, *np.full((3, len(calls)), np.nan))
    kind_of = {truth_and_call: found.kinds[name] for name, truth_and_call in KINDS.items()}
    checked = np.sort(np.concatenate(list(subjects.values())))[:RANDOMISED_CASES]
    for subject, rows in subjects.items():
        for start in range(0, len(rows), BATCH_SIZE):
            batch = rows[start : start + BATCH_SIZE]
            maps = maker.of(subject, batch, calls[batch])
            found.flat += int(np.sum(maps.max(axis=(1, 2)) == 0))
            found.share[batch] = heat_in_boxes(maps, cases.boxes[batch])
            for case, heat in zip(batch, maps, strict=True):
                kind_of[cases.labels[case], calls[case]].add(case, _tile(cases.images[case] / 255), _tile(heat))
            if (some := np.isin(batch, checked)).any():
                chance = maker.by_chance(subject, batch[some], calls[batch[some]])
                found.share_randomised[batch[some]] = heat_in_boxes(chance, cases.boxes[batch[some]])
                found.correlation[batch[some]] = rank_correlations(maps[some], chance)
    return found


def _method(subject: Subject, image: np.ndarray) -> str:
    if probe := subject.probe:
        grid = probe.head.grid
        return f"what each of {grid} × {grid} cells adds to the linear head's score, against the mean training image"
    maps = subject.kept or coarse_maps(subject.network, image[None])
    return f"Grad-CAM (Selvaraju et al., 2017) on the layer {maps.layer}"


def _tile(picture: np.ndarray) -> np.ndarray:
    side = min(len(picture), _LARGEST_TILE)
    return cv2.resize(picture.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA).clip(0, 1)
