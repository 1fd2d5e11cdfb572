"""One task about one network at one site: a round of training, settling the site's own model, or scoring."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch

from fedmolar.data.splits import TEST, TRAIN, VALIDATION
from fedmolar.models.arithmetic import difference
from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.models.weights import layout_of, load_weights, to_arrays
from fedmolar.protocol.messages import EXTRAS, MODEL, ComputeCost, CurvePoint
from fedmolar.protocol.tasks import ModelReply, ModelRequest, Score, ScoreReply, SettleOwnModel, TrainRound, Validate
from fedmolar.runs.kept_maps import forget_maps, keep_maps
from fedmolar.site.compute import Compute
from fedmolar.site.faults import SiteFault
from fedmolar.site.scoring import DIVERGED, keep_own_record, score_cases
from fedmolar.site.sharing import Outgoing, Stream
from fedmolar.site.state import SiteState
from fedmolar.strategies import strategy_class
from fedmolar.training.final_model import final_weights, kept_after_round
from fedmolar.training.freezing import frozen_parameters
from fedmolar.training.loop import AfterStep, Examples, Trainer
from fedmolar.training.scoring import logits, logits_and_maps, outputs
from fedmolar.training.step import Penalty
from fedmolar.training.validation import validation_figures

_RENEW_COPIES_EVERY = 2  # Epochs, where a site trains alone; a federated site renews them each round.


class NetworkTask:
    """Performs one request. It is also the `SiteRound` that a strategy is given."""

    def __init__(self, compute: Compute, request: ModelRequest, site: str, arrays: Arrays, stream: Stream) -> None:
        self._started = time.perf_counter()
        self._compute, self._context, self._request, self._stream = compute, compute.context, request, stream
        self._training, self.name = request.training, site
        self._settings = self._context.settings(self._training.variant)
        self._network = compute.network(request.architecture)
        self._hardware = compute.hardware(self._settings.train.precision)
        self._strategy = strategy_class(self._training.arm)(self._settings, layout_of(self._network))
        self._curve: dict[int, dict[str, float]] = {}
        self._rarer_class: dict[str, int] = {}
        self._images = self.steps = 0
        self._training_seconds = 0.0
        self._graph_failed = False
        self.round = request.rounds_done
        self.received, self.extras = under(MODEL, arrays), under(EXTRAS, arrays)
        self.reply_extras: Arrays = {}

    def perform(self) -> Outgoing:
        request = self._request
        if isinstance(request, Validate) and not request.on_curve:
            load_weights(self._network, self.received)
            self._curve[self._epochs_done] = self._validation_figures()
            return Outgoing(self._reply(), rarer_class=self._rarer_class)
        if isinstance(request, TrainRound):
            outgoing = self._train()
        elif isinstance(request, SettleOwnModel):
            outgoing = self._settle_own_model()
        elif isinstance(request, Score):
            outgoing = self._score(request)
        else:
            self._add_curve_point(self.received)
            outgoing = Outgoing(self._reply())
        assert isinstance(outgoing.reply, ModelReply)
        keep_own_record(self._context, self.name, request, outgoing.reply)
        outgoing.rarer_class = self._rarer_class
        return outgoing

    @cached_property
    def _saved(self) -> SiteState:
        return SiteState.load(self._context.state_folder / self._training.key, self.name, self._request.state_round)

    @property
    def state(self) -> Arrays:
        return self._saved.strategy

    @property
    def frozen_entries(self) -> set[str]:
        """The names, within an update, of the weights that `train.freeze` holds still."""
        frozen = frozen_parameters(self._network, self._settings.train.freeze)
        return {f"{part}/{name}" for part in (MODEL, EXTRAS) for name in frozen}

    @property
    def is_federated(self) -> bool:
        """Whether the task gives an update."""
        return isinstance(self._request, TrainRound) and self._strategy.is_federated(self.round)

    @property
    def weight(self) -> int:
        """The site's weight in the mean of all updates, before it is divided by the total."""
        return len(self._train_set.labels) if self._settings.federation.weighting == "size" else 1

    def norm_of(self, update: Arrays) -> float:
        """Over the trainable weights, as the server measures it where it can."""
        change = under(MODEL, update)
        trainable = (change[name] for name in self._strategy.layout.trainable if name in change)
        return math.sqrt(sum(np.square(array, dtype=np.float64).sum() for array in trainable))

    def _train(self) -> Outgoing:
        self._validate_arrival()
        trained = self._strategy.train(self)
        update: Arrays = {}
        if self._strategy.is_federated(self.round):
            shared = {name: array for name, array in trained.items() if name not in self._strategy.kept_at_site()}
            update = prefixed(MODEL, difference(shared, self.received)) | prefixed(EXTRAS, self.reply_extras)
        else:
            self._keep_if_final(trained, self.round + 1)
        if self.round + 1 == self._settings.train.rounds:
            self._saved.optimizers = {}  # No round will read them, and they are twice the size of the model.
        self._saved.save(self.round)
        return Outgoing(self._reply(), update=update)

    def _settle_own_model(self) -> Outgoing:
        self._validate_arrival()
        own = final_weights(self._saved.kept, self._strategy.site_model(self.received, self.state))
        self._saved.save_own_model(own)
        return Outgoing(self._reply(), own_model=prefixed(MODEL, own))

    def _score(self, request: Score) -> Outgoing:
        weights = self.received if request.weights == "sent" else self._saved.load_own_model()
        if request.validate_first:
            self._add_curve_point(weights)
        else:
            load_weights(self._network, weights)
        scores = score_cases(self._context, self.name, request, weights, self._logits)
        return Outgoing(ScoreReply(**dict(self._reply()), scores=scores))

    def fit(
        self,
        weights: Arrays,
        *,
        penalty: Penalty | None = None,
        after_step: AfterStep | None = None,
        freeze_batchnorm: bool = False,
        optimizer: str = "main",
    ) -> Arrays:
        alone, epochs = not self._strategy.is_federated(self.round), self._settings.train.local_epochs
        keeps_optimizer = alone or self._settings.federation.keep_optimizer
        load_weights(self._network, weights)
        hooks = {"penalty": penalty, "after_step": after_step, "freeze_batchnorm": freeze_batchnorm}
        trainer = Trainer(self._network, self._hardware, self._settings, self._compute.graphs, **hooks)  # type: ignore[arg-type]
        trainer.restore_optimizer(under(optimizer, self._saved.optimizers))
        for epoch in range(self.round * epochs, (self.round + 1) * epochs):
            renewal = epoch // _RENEW_COPIES_EVERY if alone else self.round
            seed, tick = self._training.seed, self._context.tick
            figures = {"train_loss": trainer.train_epoch(self._train_set, seed, self.name, epoch, renewal, tick)}
            if optimizer == "main":
                self._record(epoch + 1, figures | (self._validation_figures() if alone else {}))
        if keeps_optimizer:
            self._saved.optimizers |= prefixed(optimizer, trainer.optimizer_state())
        self._images, self.steps = self._images + trainer.images_seen, trainer.steps_taken
        self._training_seconds += trainer.seconds
        self._graph_failed |= trainer.graph is not None and trainer.graph.failed
        return to_arrays(self._network.state_dict())

    def tensors(self, arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
        parameters = dict(self._network.named_parameters())
        names = self._strategy.layout.trainable
        return {name: torch.empty_like(parameters[name]).copy_(torch.tensor(arrays[name])) for name in names}

    @cached_property
    def _train_set(self) -> Examples:
        return self._examples(TRAIN)

    @cached_property
    def _validation_set(self) -> Examples:
        return self._examples(VALIDATION)

    def _examples(self, split: str) -> Examples:
        examples = self._compute.examples(self._training, self.name, split)
        self._rarer_class[split] = int(np.bincount(examples.labels, minlength=2).min())
        if split == TRAIN and (cut := self._settings.train.epoch_images):
            # The loss of a cut epoch speaks of no more images than that.
            self._rarer_class[split] = min(self._rarer_class[split], cut // 2)
        return examples

    @property
    def _epochs_done(self) -> int:
        return self.round * self._settings.train.local_epochs

    def _validate_arrival(self) -> None:
        if self._request.validate_first:
            weights = self._strategy.site_model(self.received, self.state)
            self._add_curve_point(weights)
            self._keep_if_final(weights, self.round)

    def _add_curve_point(self, weights: Arrays) -> None:
        load_weights(self._network, weights)
        self._record(self._epochs_done, self._validation_figures())

    def _validation_figures(self) -> dict[str, float]:
        # bf16 turns scores into ties: good enough for a curve, but not for choosing a model.
        bf16 = self._hardware.bf16 and self._settings.train.final != "best_validation"
        context = self._context
        scores = outputs(self._network, self._validation_set.images, bf16, context.tick, context.policy.winograd)
        if not scores.isfinite().all():
            raise SiteFault(DIVERGED)
        return validation_figures(scores, self._validation_set.labels)

    def _logits(self, *splits: str) -> np.ndarray:
        context, training = self._context, self._training
        images = self._compute.examples(training, self.name, *splits).images
        if report := context.illustrated_run(self.name):
            forget_maps(report, training, self.name)
        if not (report and self._settings.analysis.pictures):
            return logits(self._network, images, context.tick, context.policy.winograd)
        is_test = context.splits(self.name, training)[context.rows(self.name, training, *splits)[self.name]] == TEST
        values, maps = logits_and_maps(self._network, images, is_test, context.tick, context.policy.winograd)
        if maps:
            keep_maps(report, training, self.name, maps)
        return values

    def _keep_if_final(self, weights: Arrays, rounds_done: int) -> None:
        """Apply `train.final` and `train.average_last` to a model of the site's own. The server does so for others."""
        if self._strategy.personalised:
            train = self._settings.train
            auc = self._curve.get(rounds_done * train.local_epochs, {}).get("validation_auc")
            self._saved.kept = kept_after_round(self._saved.kept, weights, train.rounds - rounds_done, auc, train)

    def _record(self, epoch: int, figures: dict[str, float]) -> None:
        if not all(map(math.isfinite, figures.values())):
            raise SiteFault(DIVERGED)
        if figures:
            self._curve[epoch] = figures
            point = ModelReply(curve=[CurvePoint(epoch=epoch, **figures)], cost=self._cost())
            self._stream(self._training, Outgoing(point, rarer_class=self._rarer_class))

    def _reply(self) -> ModelReply:
        curve = [CurvePoint(epoch=epoch, **figures) for epoch, figures in self._curve.items()]
        return ModelReply(curve=curve, cost=self._cost())

    def _cost(self) -> ComputeCost:
        return ComputeCost(
            device=self._hardware.name,
            precision=self._hardware.precision,
            threads=torch.get_num_threads(),
            seconds=time.perf_counter() - self._started,
            training_seconds=self._training_seconds,
            images=self._images,
            graph_failed=self._graph_failed,
            lost_gpu=self._compute.lost_gpu,
        )
