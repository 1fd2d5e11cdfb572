"""From examples to a locator, with a trial of how well it does on radiographs that it has not seen."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn import functional

from fedmolar.dental.locator.examples import Example
from fedmolar.dental.locator.model import Find, Locator, find_in_views
from fedmolar.dental.locator.network import Encoder, Head
from fedmolar.dental.locator.views import TEETH, View, plain_view, varied_view
from fedmolar.dental.shapes import SAME_TOOTH, Box
from fedmolar.progress import counted
from fedmolar.seeds import derive_seed, generator

_COMPRESSION_SAMPLE = 64  # Radiographs.
_TRIAL_EVERY = 5  # One patient in so many is held out of the trial's training.
_NO_MOLAR = Box(math.nan, math.nan, math.nan, math.nan)
_BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 16, 5e-3, 0.1
_EPOCHS, _LEAST_STEPS = 8, 300
_ZOOM, _SHIFT = 0.15, 0.1


class Tally(NamedTuple):
    """How many molars were `marked`, how many were `found`, and how many of those were `hits`."""

    marked: int
    found: int
    hits: int


def tally(sides: Sequence[tuple[Find, Box | None]]) -> Tally:
    """Count over `sides`: each one's find, with the box that is marked there, if any."""
    return Tally(
        marked=sum(marked is not None for _, marked in sides),
        found=sum(find.found for find, _ in sides),
        hits=sum(find.found and marked is not None and find.box.iou(marked) >= SAME_TOOTH for find, marked in sides),
    )


class TrainingSet:
    """The `examples`, run through an `encoder` once, which takes most of the time. Every draw derives from `seed`."""

    def __init__(self, examples: Sequence[Example], encoder: Encoder, seed: int) -> None:
        self._examples, self._encoder, self._seed = examples, encoder, seed
        torch.manual_seed(derive_seed(seed, "locator's head"))
        self._untrained = Head(encoder.channels).to(encoder.hardware.device)
        drawn = generator(seed, "compression").permutation(len(examples))[:_COMPRESSION_SAMPLE]
        sample = {
            index: encoder.encode(_views(examples[index], seed), fast=True) for index in counted("Sampling", drawn)
        }
        self._untrained.fit_compression(torch.cat(list(sample.values())))
        compressed, truth = [], []
        for index, example in enumerate(counted("Encoding radiographs", examples)):
            views = _views(example, seed)
            encoded = sample.pop(index) if index in sample else encoder.encode(views, fast=True)
            compressed.append(self._untrained.compress(encoded).half().cpu())
            truth.append([view.to_view(example.boxes.get(view.tooth, _NO_MOLAR)) for view in views])
        self._compressed, self._truth = torch.stack(compressed), torch.tensor(truth, dtype=torch.float32)

    def locator(self) -> Locator:
        """Return a locator that has learned from all the examples."""
        return Locator(self._encoder, self._fit(list(range(len(self._examples)))))

    def trial(self) -> Tally:
        """Return how a head that learned from four fifths of the patients does on the others."""
        patients = list(dict.fromkeys(example.patient for example in self._examples))
        held_out = set(generator(self._seed, "trial").permutation(patients)[1::_TRIAL_EVERY])
        head = self._fit([index for index, one in enumerate(self._examples) if one.patient not in held_out])
        return tally(
            [
                (find, example.boxes.get(find.tooth))
                for example, compressed in zip(self._examples, self._compressed, strict=True)
                if example.patient in held_out
                for find in find_in_views(head, _views(example, self._seed)[: len(TEETH)], compressed[: len(TEETH)])
            ]
        )

    def _fit(self, chosen: list[int]) -> Head:
        """The views stay on the CPU while the head may be on a GPU."""
        head, hardware = copy.deepcopy(self._untrained).train(), self._encoder.hardware
        compressed, truth = self._compressed[chosen].flatten(0, 1), self._truth[chosen].flatten(0, 1)
        torch.manual_seed(derive_seed(self._seed, "locator's training"))
        steps = max(_LEAST_STEPS, _EPOCHS * len(truth) // _BATCH_SIZE)
        order = torch.cat([torch.randperm(len(truth)) for _ in range(math.ceil(steps * _BATCH_SIZE / len(truth)))])
        optimizer = torch.optim.AdamW(head.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, total_steps=steps, pct_start=0.15)
        for batch in counted("Training steps", order.split(_BATCH_SIZE)[:steps]):
            views, boxes = reframe(compressed[batch].to(hardware.device).float(), truth[batch].to(hardware.device))
            with torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.bf16):
                loss = head.loss(views.contiguous(memory_format=torch.channels_last), boxes)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        return head.eval()


def _views(example: Example, seed: int) -> list[View]:
    """Both sides as they are, then both varied."""
    varied = [varied_view(example.shrunk, tooth, generator(seed, "view", example.checksum, tooth)) for tooth in TEETH]
    return [plain_view(example.shrunk, tooth) for tooth in TEETH] + varied


def reframe(views: torch.Tensor, boxes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return encoded `views` zoomed and shifted, and their `boxes` with them. Encoding others would cost far more."""
    zoom, shift = (2 * torch.rand(2, len(views), 2) - 1).to(views.device)
    zoom, shift = (_ZOOM * zoom).exp(), _SHIFT * shift
    # The grid runs from -1 to 1, and says where each new cell comes from.
    to_source = torch.cat([torch.diag_embed(zoom), 2 * shift[..., None]], dim=2)
    grid = functional.affine_grid(to_source, list(views.shape), align_corners=False)
    moved = (boxes - 0.5 - shift.repeat(1, 2)) / zoom.repeat(1, 2) + 0.5
    return functional.grid_sample(views, grid, align_corners=False), moved
