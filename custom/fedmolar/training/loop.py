"""The one training loop, which every arm runs."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch

from fedmolar.data.images.cache import ImageStack
from fedmolar.models.backbone import Backbone, to_unit
from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.models.weights import batchnorm_layers, to_arrays
from fedmolar.seeds import derive_seed
from fedmolar.settings.schema import Settings, TrainSettings
from fedmolar.training.augmentation import Batch, augmentations
from fedmolar.training.freezing import frozen_parameters, without_gradients
from fedmolar.training.graphs import GraphedGradients, Graphs
from fedmolar.training.hardware import Hardware
from fedmolar.training.sampling import EpochPlan, batches, case_weights, plan_epoch
from fedmolar.training.step import Penalty, eager_gradients, optimizer_step

AfterStep = Callable[[dict[str, torch.Tensor], float], None]


@dataclass(frozen=True)
class Examples:
    images: ImageStack
    labels: np.ndarray


def learning_rate(settings: TrainSettings, epochs_done: float) -> float:
    """One schedule over the whole training, which rounds do not restart."""
    if settings.schedule == "constant":
        return settings.lr
    return settings.lr * (1 + math.cos(math.pi * epochs_done / settings.epochs)) / 2


class Trainer:
    """Trains `network` in place, from a fresh AdamW unless `restore_optimizer` is called.

    `graphs` keeps CUDA graphs for later trainers of the same network.
    """

    def __init__(
        self,
        network: Backbone,
        hardware: Hardware,
        settings: Settings,
        graphs: Graphs | None = None,
        *,
        penalty: Penalty | None = None,
        after_step: AfterStep | None = None,
        freeze_batchnorm: bool = False,
    ) -> None:
        self._network, self._device, self._settings = network, hardware.device, settings
        self._after_step, self._freeze_batchnorm = after_step, freeze_batchnorm
        self._parameters: dict[str, torch.Tensor] = dict(network.named_parameters())
        self._frozen = frozen_parameters(network, settings.train.freeze)
        self._augment = augmentations(settings.augment)
        self._rate = torch.tensor(settings.train.lr, device=self._device)
        self._optimizer = torch.optim.AdamW(
            self._parameters.values(),
            self._rate,
            weight_decay=settings.train.weight_decay,
            fused=True,
        )
        gradients = eager_gradients(network, hardware)
        self.graph: GraphedGradients | None = None
        if hardware.cuda_graphs:
            batch_size = settings.train.batch_size
            key = (network, hardware, batch_size, settings.image.size, frozenset(self._frozen), freeze_batchnorm)
            fresh = GraphedGradients(gradients, network, batch_size)
            self.graph = fresh if graphs is None else graphs.setdefault(key, fresh)
        self.step = optimizer_step(self.graph or gradients, network, self._optimizer, penalty)
        self.steps_taken = self.images_seen = 0
        self.seconds = 0.0

    def train_epoch(
        self, examples: Examples, seed: int, site: str, epoch: int, renewal: int, tick: Callable[[], None]
    ) -> float:
        """Returns the mean training loss. `tick` is called after each step, and may raise to stop."""
        started = time.perf_counter()
        torch.manual_seed(derive_seed(seed, site, "dropout", epoch))
        self._network.train()
        if self._freeze_batchnorm:
            for layer in batchnorm_layers(self._network).values():
                layer.eval()
        plan = plan_epoch(examples.labels, self._settings, seed, site, epoch, renewal)
        total = torch.zeros((), device=self._device)
        for share_done, inputs, labels, weights in self._batches(examples, plan):
            rate = learning_rate(self._settings.train, epoch + share_done)
            self._rate.fill_(rate)
            with without_gradients(self._frozen.values()):
                total += self.step(inputs, labels, weights) * len(labels)
            if self._after_step:
                with torch.no_grad():
                    self._after_step(self._parameters, rate)
            self.steps_taken += 1
            tick()
        loss = total.item() / len(plan.rows)  # Waits for a GPU, so it comes before the clock is read.
        self.images_seen += len(plan.rows)
        self.seconds += time.perf_counter() - started
        return loss

    def _batches(
        self, examples: Examples, plan: EpochPlan
    ) -> Iterator[tuple[float, torch.Tensor, torch.Tensor, torch.Tensor]]:
        # The whole plan moves to the device at once, so that no step waits for the host.
        rows = torch.as_tensor(plan.rows, device=examples.images.device)
        all_weights = case_weights(examples.labels, self._settings)
        labels, weights, augmented, draws = (
            torch.as_tensor(values, device=self._device)
            for values in (examples.labels[plan.rows], all_weights[plan.rows], plan.augmented, plan.draws)
        )
        for batch in batches(len(rows), self._settings.train.batch_size):
            images = to_unit(examples.images[rows[batch]].to(self._device))
            if plan.augmented[batch].any():
                changed = self._augment(Batch(images, draws[batch])).images
                images = torch.where(augmented[batch].view(-1, 1, 1, 1), changed, images)
            yield batch.start / len(rows), self._network.normalise(images), labels[batch], weights[batch]

    def optimizer_state(self) -> Arrays:
        arrays: Arrays = {}
        for name, parameter in self._parameters.items():
            arrays |= prefixed(name, to_arrays(self._optimizer.state.get(parameter, {})))
        return arrays

    def restore_optimizer(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, parameter in self._parameters.items():
            for key, array in under(name, arrays).items():
                saved = torch.tensor(array, device=self._device)
                # The fused step walks memory in order, so each moment needs its parameter's own layout.
                restored = saved if key == "step" else torch.empty_like(parameter).copy_(saved)
                self._optimizer.state[parameter][key] = restored
