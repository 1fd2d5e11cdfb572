"""A site's half of the network learner: a round of training, settling on its own model, validating and scoring."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from fedmolar.data.splits import TRAIN, VALIDATION
from fedmolar.models.arithmetic import difference
from fedmolar.models.tensor_files import Arrays, load_arrays, prefixed, save_arrays, under
from fedmolar.models.weights import layout_of, load_weights, to_arrays
from fedmolar.privacy.fixed_point import WEIGHTS
from fedmolar.privacy.masks import flatten
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import EXTRAS, MODEL, ComputeCost, CurvePoint
from fedmolar.protocol.tasks import ModelReply, Score, SettleOwnModel, TrainRound, Validate
from fedmolar.site.compute import Compute
from fedmolar.site.context import Order
from fedmolar.site.masking import masked
from fedmolar.site.noisy_sums import with_histogram
from fedmolar.site.results import DIVERGED, keep_own_record, score_cases
from fedmolar.site.sharing import Outgoing
from fedmolar.site.state import SiteState
from fedmolar.strategies import Strategy, strategy_class
from fedmolar.training.final_model import final_weights, kept_after_round
from fedmolar.training.loop import AfterStep, Examples, Trainer
from fedmolar.training.scoring import logits, outputs, validation_figures
from fedmolar.training.step import Penalty, frozen_parameters

_RENEW_COPIES_EVERY = 2  # Epochs, where a site trains alone; a federated site renews them each round.


def train_round(order: Order[TrainRound]) -> Outgoing:
    """Train the round that `order` names. If it is federated, return the update: filtered, and masked if need be."""
    work = _Work(order)
    federated = work.strategy.is_federated(work.round)
    work.validate_arrival()
    trained = work.strategy.train(work)
    if not federated:
        work.keep_if_final(trained, work.round + 1)
    if work.round + 1 == work.settings.train.rounds:
        work.saved.optimizers = {}  # No round will read them, and they are twice the size of the model.
    work.saved.save(work.round)
    update = work.update(trained) if federated else {}
    if not (federated and order.context.plan.secure):
        return keep_own_record(order, Outgoing(work.reply(), update=update, rarest=work.rarest))
    # The server can neither measure a masked update nor weigh it, so the site does both.
    change = under(MODEL, update)
    trainable = (change[name] for name in work.strategy.layout.trainable if name in change)
    norm = math.sqrt(sum(np.square(array, dtype=np.float64).sum() for array in trainable))
    weight = len(work.train_set.labels) if work.settings.federation.weighting == "size" else 1
    hidden = masked(order.context, order.site, (order.request, order.arrays), flatten(update) * weight, WEIGHTS)
    return keep_own_record(order, Outgoing(work.reply(update_norm=norm), hidden, masked=True, rarest=work.rarest))


def validate(order: Order[Validate]) -> Outgoing:
    """Return the validation figures of the weights that `order` brings."""
    work = _Work(order)
    work.add_curve_point(work.received, streamed=order.request.on_curve)
    outgoing = Outgoing(work.reply(), rarest=work.rarest)
    return keep_own_record(order, outgoing) if order.request.on_curve else outgoing


def settle_own_model(order: Order[SettleOwnModel]) -> Outgoing:
    """Choose and keep the site's own final weights for the model of `order`, and offer them."""
    work = _Work(order)
    work.validate_arrival()
    own = final_weights(work.saved.kept, work.strategy.site_model(work.received, work.state))
    save_arrays(work.saved.own_model, own)
    return keep_own_record(order, Outgoing(work.reply(), own_model=prefixed(MODEL, own), rarest=work.rarest))


def score(order: Order[Score]) -> Outgoing:
    """Score the site's held-out cases with the network that `order` brings, or with its own."""
    work, context, request = _Work(order), order.context, order.request
    weights = work.received if request.weights == "sent" else load_arrays(work.saved.own_model)
    if request.training.kind == "finished":
        work.compute.hashed_network(request.architecture, weights)
    elif request.validate_first:
        work.add_curve_point(weights)
    else:
        load_weights(work.network, weights)

    def logits_in(*splits: str) -> np.ndarray:
        images = work.compute.examples(request.training, order.site, *splits).images
        # One at a time in a bounded study, so that no image changes the last bits of another's score.
        batches = [images[row : row + 1] for row in range(len(images))] if context.plan.bounded else [images]
        return np.concatenate([logits(work.network, one, context.tick, context.policy.winograd) for one in batches])

    reply = work.reply(scores=score_cases(order, weights, logits_in))
    return keep_own_record(order, with_histogram(order, Outgoing(reply, rarest=work.rarest)))


class _Work:
    """The network, the curve and the cost of one order. It is also the `SiteRound` that a strategy is given."""

    def __init__(self, order: Order) -> None:
        self._started, self._order = time.perf_counter(), order
        self._context, self._training = order.context, order.request.training
        self.name, self.round = order.site, order.request.rounds_done
        self.received, self.extras = under(MODEL, order.arrays), under(EXTRAS, order.arrays)
        self.reply_extras: Arrays = {}
        self.settings, self.compute = self._context.plan.settings_of(self._training), self._context.kept(Compute)
        self.network = self.compute.network(order.request.architecture)
        self.rarest: dict[str, int] = {}
        self._hardware = self.compute.hardware(self.settings.train.precision)
        self._curve: dict[int, dict[str, float]] = {}
        self._images, self._steps, self._training_seconds, self._graph_failed = 0, 0, 0.0, False

    @cached_property
    def strategy(self) -> Strategy:
        return strategy_class(self._training.arm)(self.settings, layout_of(self.network))

    @cached_property
    def saved(self) -> SiteState:
        return SiteState(self._order)

    @property
    def state(self) -> Arrays:
        return self.saved.strategy

    def fit(
        self,
        weights: Arrays,
        *,
        penalty: Penalty | None = None,
        after_step: AfterStep | None = None,
        freeze_batchnorm: bool = False,
        optimizer: str = "main",
    ) -> Arrays:
        alone, epochs = not self.strategy.is_federated(self.round), self.settings.train.local_epochs
        keeps_optimizer = alone or self.settings.federation.keep_optimizer
        load_weights(self.network, weights)
        hooks: dict[str, Any] = {"penalty": penalty, "after_step": after_step, "freeze_batchnorm": freeze_batchnorm}
        trainer = Trainer(
            self.network, self._hardware, self.settings.train, self.settings.augment, self.compute.graphs, **hooks
        )
        trainer.restore_optimizer(under(optimizer, self.saved.optimizers))
        for epoch in range(self.round * epochs, (self.round + 1) * epochs):
            renewal = epoch // _RENEW_COPIES_EVERY if alone else self.round
            seed, tick = self._training.seed, self._context.tick
            figures = {"train_loss": trainer.train_epoch(self.train_set, seed, self.name, epoch, renewal, tick)}
            if optimizer == "main":
                self._record(epoch + 1, figures | (self._validation_figures() if alone else {}))
        if keeps_optimizer:
            self.saved.optimizers |= prefixed(optimizer, trainer.optimizer_state())
        self._images, self._steps = self._images + trainer.images_seen, trainer.steps_taken
        self._training_seconds += trainer.seconds
        self._graph_failed |= trainer.graph is not None and trainer.graph.failed
        return to_arrays(self.network.state_dict())

    def tensors(self, arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
        parameters = dict(self.network.named_parameters())
        names = self.strategy.layout.trainable
        return {name: torch.empty_like(parameters[name]).copy_(torch.tensor(arrays[name])) for name in names}

    @cached_property
    def train_set(self) -> Examples:
        return self._examples(TRAIN)

    @cached_property
    def _validation_set(self) -> Examples:
        return self._examples(VALIDATION)

    def _examples(self, split: str) -> Examples:
        examples = self.compute.examples(self._training, self.name, split)
        self.rarest[split] = self._context.rarest(examples.labels)
        # A model that trains alone stays here, and so does its loss on the training cases, at any `min_cases`.
        stays = not (self._context.simulated or self._context.gate.shares_models)
        if split == TRAIN and stays and not self.strategy.is_federated(self.round):
            self.rarest[split] = -1
        return examples

    def update(self, trained: Arrays) -> Arrays:
        """The change to the weights that the site shares, and the strategy's extras, after the privacy filter."""
        shared = {name: array for name, array in trained.items() if name not in self.strategy.kept_at_site()}
        update = prefixed(MODEL, difference(shared, self.received)) | prefixed(EXTRAS, self.reply_extras)
        frozen = frozen_parameters(self.network, self.settings.train.freeze)
        entries = {f"{part}/{name}" for part in (MODEL, EXTRAS) for name in frozen}
        assert self._context.update_filter, "No update may leave unfiltered."
        return self._context.update_filter(update, self._steps, self.settings.privacy, entries)

    def validate_arrival(self) -> None:
        """The last aggregate gets its point on the curve in the next task, which saves one."""
        if self._order.request.validate_first:
            weights = self.strategy.site_model(self.received, self.state)
            self.add_curve_point(weights)
            self.keep_if_final(weights, self.round)

    def add_curve_point(self, weights: Arrays, streamed: bool = True) -> None:
        load_weights(self.network, weights)
        self._record(self.round * self.settings.train.local_epochs, self._validation_figures(), streamed)

    def keep_if_final(self, weights: Arrays, rounds_done: int) -> None:
        """Apply `train.final` and `train.average_last` to a model of the site's own. The server does so for others."""
        if self.strategy.personalised:
            train = self.settings.train
            auc = self._curve.get(rounds_done * train.local_epochs, {}).get("validation_auc")
            self.saved.kept = kept_after_round(self.saved.kept, weights, train.rounds - rounds_done, auc, train)

    def reply(self, **parts: Any) -> ModelReply:
        curve = [CurvePoint(epoch=epoch, **figures) for epoch, figures in self._curve.items()]
        return ModelReply(curve=curve, cost=self._cost(), **parts)

    def _validation_figures(self) -> dict[str, float]:
        # bf16 turns scores into ties: good enough for a curve, but not for choosing a model.
        context, bf16 = self._context, self._hardware.bf16 and self.settings.train.final != "best_validation"
        scores = outputs(self.network, self._validation_set.images, bf16, context.tick, context.policy.winograd)
        if not scores.isfinite().all():
            raise SendableError(DIVERGED)
        return validation_figures(scores, self._validation_set.labels)

    def _record(self, epoch: int, figures: dict[str, float], streamed: bool = True) -> None:
        if not all(map(math.isfinite, figures.values())):
            raise SendableError(DIVERGED)
        if figures:
            self._curve[epoch] = figures
        if figures and streamed:
            point = ModelReply(curve=[CurvePoint(epoch=epoch, **figures)], cost=self._cost())
            self._order.stream(self._training, Outgoing(point, rarest=self.rarest))

    def _cost(self) -> ComputeCost:
        training = {"training_seconds": self._training_seconds, "images": self._images}
        return self.compute.cost(
            self.settings.train.precision, self._started, **training, graph_failed=self._graph_failed
        )
