"""The one training loop, which every arm runs."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from fedmolar.data.images.cache import ImageStack
from fedmolar.models.backbone import Backbone, to_unit
from fedmolar.models.tensor_files import Arrays, under
from fedmolar.models.weights import batchnorm_layers, to_arrays
from fedmolar.seeds import derive_seed
from fedmolar.settings.schema import AugmentSettings, TrainSettings
from fedmolar.training.augmentation import augmented
from fedmolar.training.graphs import GraphedGradients, Graphs
from fedmolar.training.hardware import Hardware
from fedmolar.training.sampling import EpochPlan, batches, case_weights, plan_epoch
from fedmolar.training.step import Penalty, frozen_parameters, gradients

AfterStep = Callable[[dict[str, torch.Tensor], float], None]


@dataclass(frozen=True)
class Examples:
    """Preprocessed images and their labels."""

    images: ImageStack
    labels: np.ndarray


def learning_rate(settings: TrainSettings, epochs_done: float) -> float:
    """Return the rate after `epochs_done`, on the one schedule of `settings`, which rounds do not restart."""
    if settings.schedule == "constant":
        return settings.lr
    return settings.lr * (1 + math.cos(math.pi * epochs_done / settings.epochs)) / 2


class Trainer:
    """Trains a network in place, from a fresh AdamW unless `restore_optimizer` is called.

    Args:
        network: On the device of `hardware`.
        hardware: The device and number format.
        train: The optimizer, batches and frozen layers.
        augment: The augmentations.
        graphs: Keeps CUDA graphs for later trainers of the same network.
        penalty: A term of the parameters to add to the loss.
        after_step: Called with the parameters and the learning rate after each step.
        freeze_batchnorm: Keep BatchNorm's statistics as they are.
    """

    def __init__(
        self,
        network: Backbone,
        hardware: Hardware,
        train: TrainSettings,
        augment: AugmentSettings,
        graphs: Graphs | None = None,
        *,
        penalty: Penalty | None = None,
        after_step: AfterStep | None = None,
        freeze_batchnorm: bool = False,
    ) -> None:
        self._network, self._hardware, self._device = network, hardware, hardware.device
        self._train, self._augment = train, augment
        self._penalty, self._after_step, self._freeze_batchnorm = penalty, after_step, freeze_batchnorm
        self._parameters: dict[str, torch.Tensor] = dict(network.named_parameters())
        self._frozen = frozen_parameters(network, train.freeze)
        self._rate = torch.tensor(train.lr, device=self._device)
        self._optimizer = torch.optim.AdamW(
            self._parameters.values(), self._rate, weight_decay=train.weight_decay, fused=True
        )
        self._graphs = {} if graphs is None else graphs
        self.graph: GraphedGradients | None = None
        self.steps_taken = self.images_seen = 0
        self.seconds = 0.0

    def train_epoch(
        self, examples: Examples, seed: int, site: str, epoch: int, renewal: int, tick: Callable[[], None]
    ) -> float:
        """Train on `examples` once, and return the mean loss.

        `seed`, `site`, `epoch` and `renewal` are those of `plan_epoch`.
        `tick` is called after each step, and may raise to stop.
        """
        started = time.perf_counter()
        torch.manual_seed(derive_seed(seed, site, "dropout", epoch))
        self._network.train()
        for layer in batchnorm_layers(self._network).values() if self._freeze_batchnorm else ():
            layer.eval()
        plan = plan_epoch(examples.labels, self._train, self._augment, seed, site, epoch, renewal)
        total = torch.zeros((), device=self._device)
        with ExitStack() as thaw:  # One network serves every variant of a study.
            for parameter in self._frozen.values():
                thaw.callback(parameter.requires_grad_(False).requires_grad_, True)
            for share_done, inputs, labels, weights in self._batches(examples, plan):
                total += self.step(learning_rate(self._train, epoch + share_done), inputs, labels, weights) * len(
                    labels
                )
                tick()
        loss = total.item() / len(plan.rows)  # Waits for a GPU, so it comes before the clock is read.
        self.images_seen += len(plan.rows)
        self.seconds += time.perf_counter() - started
        return loss

    def step(self, rate: float, *batch: torch.Tensor) -> torch.Tensor:
        """Take one step at this `rate` on a `batch` as `gradients` takes it. Return the loss, without the penalty."""
        eager, size = partial(gradients, self._network, self._hardware), self._train.batch_size
        if self._hardware.cuda_graphs:
            key = (*eager.args, size, batch[0].shape[1:], frozenset(self._frozen), self._freeze_batchnorm)
            self.graph = self._graphs.setdefault(key, GraphedGradients(eager, self._network, size))
        loss = (self.graph or eager)(*batch)
        # A penalty may be a plain 0, or rest on frozen layers alone.
        if self._penalty and (extra := torch.as_tensor(self._penalty(self._parameters))).requires_grad:
            extra.backward()
        self._rate.fill_(rate)
        self._optimizer.step()
        if self._after_step:
            with torch.no_grad():
                self._after_step(self._parameters, rate)
        self.steps_taken += 1
        return loss

    def _batches(
        self, examples: Examples, plan: EpochPlan
    ) -> Iterator[tuple[float, torch.Tensor, torch.Tensor, torch.Tensor]]:
        # The whole plan moves to the device at once, so that no step waits for the host.
        rows = torch.as_tensor(plan.rows, device=examples.images.device)
        all_weights = case_weights(examples.labels, self._train)
        labels, weights, is_changed, draws = (
            torch.as_tensor(values, device=self._device)
            for values in (examples.labels[plan.rows], all_weights[plan.rows], plan.augmented, plan.draws)
        )
        for batch in batches(len(rows), self._train.batch_size):
            images = to_unit(examples.images[rows[batch]].to(self._device))
            if plan.augmented[batch].any():
                changed = augmented(images, draws[batch], self._augment)
                images = torch.where(is_changed[batch].view(-1, 1, 1, 1), changed, images)
            yield batch.start / len(rows), self._network.normalise(images), labels[batch], weights[batch]

    def optimizer_state(self) -> Arrays:
        """Return AdamW's steps and moments, under each parameter's name."""
        return {
            f"{name}/{key}": array
            for name, parameter in self._parameters.items()
            for key, array in to_arrays(self._optimizer.state.get(parameter, {})).items()
        }

    def restore_optimizer(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Go on from the `arrays` that `optimizer_state` gave."""
        for name, parameter in self._parameters.items():
            for key, array in under(name, arrays).items():
                saved = torch.tensor(array, device=self._device)
                # The fused step walks memory in order, so each moment needs its parameter's own layout.
                self._optimizer.state[parameter][key] = (
                    saved if key == "step" else torch.empty_like(parameter).copy_(saved)
                )
