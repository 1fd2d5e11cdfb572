"""Grad-CAM over a run's test cases, summed up as it goes so that memory does not grow with them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress

import cv2
import numpy as np
import torch
from torch import nn

from fedmolar.data.images.preprocessing import model_input
from fedmolar.training.scoring import BATCH_SIZE
from fedmolar_analysis.gradcam import grad_cam, heat_in_boxes, randomised, rank_correlations

KINDS = {"True negative": (0, 0), "True positive": (1, 1), "False positive": (0, 1), "False negative": (1, 0)}
EXAMPLES = 2
RANDOMISED_CASES = 32
_LARGEST_TILE = 128


@dataclass(frozen=True, eq=False)
class Cases:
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

    kinds: dict[str, Kind]
    flat: int
    share: np.ndarray
    share_randomised: np.ndarray
    correlation: np.ndarray


class ChanceMaps:
    """The maps of one draw of random weights. Every model is held against the same draw, so each is made once."""

    def __init__(self, images: np.ndarray) -> None:
        self._images = images
        self._network: nn.Module | None = None
        self._made: dict[tuple[int, int], np.ndarray] = {}

    def of(self, like: nn.Module, cases: np.ndarray, units: np.ndarray) -> np.ndarray:
        if self._network is None:
            self._network = randomised(like)
        wanted = list(zip(cases, units, strict=True))
        if (new := np.array([key not in self._made for key in wanted])).any():
            maps = _maps(self._network, self._images[cases[new]], units[new])
            self._made.update(zip(compress(wanted, new), maps, strict=True))
        return np.stack([self._made[key] for key in wanted])


def explain(
    networks: Mapping[nn.Module, np.ndarray], cases: Cases, calls: np.ndarray, chance_maps: ChanceMaps
) -> Explanation:
    """`networks` gives the cases that each one scores. `calls` is the model's decision, and the unit explained."""
    found = Explanation({name: Kind() for name in KINDS}, 0, *np.full((3, len(calls)), np.nan))
    kind_of = {truth_and_call: found.kinds[name] for name, truth_and_call in KINDS.items()}
    checked = np.sort(np.concatenate(list(networks.values())))[:RANDOMISED_CASES]
    for network, rows in networks.items():
        for start in range(0, len(rows), BATCH_SIZE):
            batch = rows[start : start + BATCH_SIZE]
            maps = _maps(network, cases.images[batch], calls[batch])
            found.flat += int(np.sum(maps.max(axis=(1, 2)) == 0))
            found.share[batch] = heat_in_boxes(maps, cases.boxes[batch])
            for case, heat in zip(batch, maps, strict=True):
                kind_of[cases.labels[case], calls[case]].add(case, _tile(cases.images[case] / 255), _tile(heat))
            if (some := np.isin(batch, checked)).any():
                chance = chance_maps.of(network, batch[some], calls[batch[some]])
                found.share_randomised[batch[some]] = heat_in_boxes(chance, cases.boxes[batch[some]])
                found.correlation[batch[some]] = rank_correlations(maps[some], chance)
    return found


def _maps(network: nn.Module, images: np.ndarray, units: np.ndarray) -> np.ndarray:
    return grad_cam(network, model_input(torch.from_numpy(images).to(next(network.parameters()).device)), units)


def _tile(picture: np.ndarray) -> np.ndarray:
    side = min(len(picture), _LARGEST_TILE)
    return cv2.resize(picture.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA).clip(0, 1)
