"""From examples to a locator, with a trial of how well it does on radiographs that it has not seen."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import torch

from fedmolar.dental.locator.encoder import Encoder
from fedmolar.dental.locator.examples import Example
from fedmolar.dental.locator.finds import Tally, tally
from fedmolar.dental.locator.fitting import fit_head
from fedmolar.dental.locator.head import Head
from fedmolar.dental.locator.model import Locator, find_in_views
from fedmolar.dental.locator.views import TEETH, View, plain_view, varied_view
from fedmolar.phases import counted
from fedmolar.seeds import derive_seed, generator

_COMPRESSION_SAMPLE = 64  # Radiographs.
_TRIAL_EVERY = 5  # One patient in so many is held out of the trial's training.
_NO_MOLAR = (float("nan"),) * 4


class Lesson:
    """Examples, encoded once. That takes most of the time; a head is then quick to fit on any of them."""

    def __init__(self, examples: Sequence[Example], encoder: Encoder, seed: int) -> None:
        self._examples, self._encoder, self._seed = examples, encoder, seed
        torch.manual_seed(derive_seed(seed, "locator's head"))
        self._untrained = Head(encoder.channels).to(encoder.hardware.device)
        drawn = generator(seed, "compression").permutation(len(examples))[:_COMPRESSION_SAMPLE]
        sample = {index: encoder.encode(_views(examples[index], seed)) for index in counted("Sampling", drawn)}
        self._untrained.fit_compression(torch.cat(list(sample.values())))
        compressed, truth = [], []
        for index, example in enumerate(counted("Encoding radiographs", examples)):
            views = _views(example, seed)
            encoded = sample.pop(index) if index in sample else encoder.encode(views)
            compressed.append(self._untrained.compress(encoded).half().cpu())
            truth.append([_marked_box(example, view) for view in views])
        self._compressed, self._truth = torch.stack(compressed), torch.tensor(truth, dtype=torch.float32)

    def locator(self) -> Locator:
        return Locator(self._encoder, self._fit(list(range(len(self._examples)))))

    def trial(self) -> Tally:
        """How a head that learned from four fifths of the patients does on the others."""
        patients = list(dict.fromkeys(example.patient for example in self._examples))
        held_out = set(generator(self._seed, "trial").permutation(patients)[1::_TRIAL_EVERY])
        head = self._fit([index for index, one in enumerate(self._examples) if one.patient not in held_out])
        return tally(
            (find, example.boxes.get(find.tooth))
            for example, compressed in zip(self._examples, self._compressed, strict=True)
            if example.patient in held_out
            for find in find_in_views(head, _views(example, self._seed)[: len(TEETH)], compressed[: len(TEETH)])
        )

    def _fit(self, chosen: list[int]) -> Head:
        head = copy.deepcopy(self._untrained)
        torch.manual_seed(derive_seed(self._seed, "locator's training"))
        fit_head(
            head, self._compressed[chosen].flatten(0, 1), self._truth[chosen].flatten(0, 1), self._encoder.hardware.bf16
        )
        return head


def _views(example: Example, seed: int) -> list[View]:
    """Both sides as they are, then both varied."""
    plain = [plain_view(example.shrunk, tooth) for tooth in TEETH]
    draws = {tooth: generator(seed, "view", example.checksum, tooth) for tooth in TEETH}
    return plain + [varied_view(example.shrunk, tooth, rng) for tooth, rng in draws.items()]


def _marked_box(example: Example, view: View) -> tuple[float, ...]:
    return view.to_view(example.boxes[view.tooth]) if view.tooth in example.boxes else _NO_MOLAR
