"""One task about one model at one site: a round of training, settling the site's own model, or scoring."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import torch

from fedmolar.data.splits import TEST, TRAIN, VALIDATION
from fedmolar.models.arithmetic import difference
from fedmolar.models.tensor_files import Arrays, load_arrays, prefixed, save_arrays, under
from fedmolar.models.weights import layout_of, load_weights, to_arrays
from fedmolar.protocol.messages import EXTRAS, MODEL, CurvePoint, Effort, Reply, Request, Scores
from fedmolar.protocol.plan import Training
from fedmolar.runs.records import Records, Result
from fedmolar.site.faults import SiteFault
from fedmolar.site.sharing import Outgoing
from fedmolar.site.state import SiteState
from fedmolar.site.workbench import Workbench
from fedmolar.strategies import strategy_class
from fedmolar.training.final_model import consider, final_weights
from fedmolar.training.freezing import frozen_parameters
from fedmolar.training.loop import AfterStep, Examples, Trainer
from fedmolar.training.scoring import logits, outputs
from fedmolar.training.step import GraphedStep, Penalty
from fedmolar.training.validation import validation_figures

_RENEW_COPIES_EVERY = 2  # Epochs, where a site trains alone; a federated site renews them each round.
_DIVERGED = "its model gives NaN or infinity. Lower train.lr, or try train.precision=fp32."


class Session:
    """Also the `SiteRound` that a strategy is given."""

    def __init__(
        self,
        bench: Workbench,
        training: Training,
        site: str,
        request: Request,
        arrays: Arrays,
        stream: Callable[[Outgoing], None],
    ) -> None:
        self._started = time.perf_counter()
        self._bench, self._training, self.name, self._request, self._stream = bench, training, site, request, stream
        self._settings = bench.host.settings(training.variant)
        self._network, self._hardware = bench.network(training), bench.hardware(training)
        self._strategy = strategy_class(training.arm)(self._settings, layout_of(self._network))
        self._curve: dict[int, dict[str, float]] = {}
        self._rarer_class: dict[str, int] = {}
        self._images = self.steps = 0
        self._training_seconds = 0.0
        self._graph_failed = False
        self.round = request.round
        self.received, self.extras = under(MODEL, arrays), under(EXTRAS, arrays)
        self.reply_extras: Arrays = {}

    @cached_property
    def _saved(self) -> SiteState:
        return SiteState.load(self._bench.host.state_folder / self._training.key, self.name, self._request.state_round)

    @property
    def state(self) -> Arrays:
        return self._saved.strategy

    @property
    def frozen_entries(self) -> set[str]:
        """The names, within an update, of the weights that `train.freeze` holds still."""
        frozen = frozen_parameters(self._network, self._settings.train.freeze)
        return {f"{part}/{name}" for part in (MODEL, EXTRAS) for name in frozen}

    def train(self) -> Outgoing:
        self._validate_arrival()
        trained = self._strategy.train(self)
        update: Arrays = {}
        if self._strategy.is_federated(self.round):
            shared = {name: array for name, array in trained.items() if name not in self._strategy.kept_at_site()}
            update = prefixed(MODEL, difference(shared, self.received)) | prefixed(EXTRAS, self.reply_extras)
        else:
            self._consider(trained, self.round + 1)
        self._saved.save(self.round)
        return self._outgoing(update=update)

    def submit_model(self) -> Outgoing:
        self._validate_arrival()
        own = final_weights(self._saved.kept, self._strategy.site_model(self.received, self.state))
        save_arrays(self._saved.own_model_file, own)
        return self._outgoing(own_model=prefixed(MODEL, own))

    def validate(self) -> Outgoing:
        weights = self.received or load_arrays(self._saved.own_model_file)
        load_weights(self._network, weights)
        if self._request.curve:
            self._record(self.round * self._settings.train.local_epochs, self._validation_figures())
        return self._outgoing(scores=self._score(weights) if self._request.score else None)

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
        trainer = Trainer(self._network, self._hardware, self._settings, **hooks)  # type: ignore[arg-type]
        trainer.restore_optimizer(under(optimizer, self._saved.optimizers))
        for epoch in range(self.round * epochs, (self.round + 1) * epochs):
            renewal = epoch // _RENEW_COPIES_EVERY if alone else self.round
            seed, tick = self._training.seed, self._bench.host.tick
            figures = {"train_loss": trainer.train_epoch(self._train_set, seed, self.name, epoch, renewal, tick)}
            if optimizer == "main":
                self._record(epoch + 1, figures | (self._validation_figures() if alone else {}))
        if keeps_optimizer:
            self._saved.optimizers |= prefixed(optimizer, trainer.optimizer_state())
        self._images, self.steps = self._images + trainer.images_seen, trainer.steps_taken
        self._training_seconds += trainer.seconds
        self._graph_failed |= isinstance(trainer.step, GraphedStep) and trainer.step.failure is not None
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
        examples = self._bench.examples(self._training, self.name, split)
        self._rarer_class[split] = int(np.bincount(examples.labels, minlength=2).min())
        if split == TRAIN and (cut := self._settings.train.epoch_images):
            # The loss of a cut epoch speaks of no more images than that.
            self._rarer_class[split] = min(self._rarer_class[split], cut // 2)
        return examples

    def _validate_arrival(self) -> None:
        if self._request.curve:
            weights = self._strategy.site_model(self.received, self.state)
            load_weights(self._network, weights)
            self._record(self.round * self._settings.train.local_epochs, self._validation_figures())
            self._consider(weights, self.round)

    def _validation_figures(self) -> dict[str, float]:
        scores = outputs(self._network, self._validation_set.images, self._hardware.bf16, self._bench.host.tick)
        if not scores.isfinite().all():
            raise SiteFault(_DIVERGED)
        return validation_figures(scores, self._validation_set.labels)

    def _consider(self, weights: Arrays, rounds_done: int) -> None:
        """Where the model is the site's own, the site chooses its final weights; otherwise the server does."""
        if self._strategy.personalised:
            auc = self._curve.get(rounds_done * self._settings.train.local_epochs, {}).get("validation_auc")
            self._saved.kept = consider(self._saved.kept, weights, rounds_done, auc, self._settings.train)

    def _record(self, epoch: int, figures: dict[str, float]) -> None:
        if not all(map(math.isfinite, figures.values())):
            raise SiteFault(_DIVERGED)
        if figures:
            self._curve[epoch] = figures
            self._stream(Outgoing(Reply(curve=[CurvePoint(epoch=epoch, **figures)]), rarer_class=self._rarer_class))

    def _score(self, weights: Arrays) -> Scores:
        bench, training, site = self._bench, self._training, self.name
        splits = [VALIDATION, TEST] + [TRAIN] * (self._settings.analysis.threshold_data != "validation")
        values = logits(self._network, bench.examples(training, site, *splits).images, bench.host.tick)
        if not np.isfinite(values).all():
            raise SiteFault(_DIVERGED)
        rows = bench.rows(training, site, *splits)
        split = bench.host.splits(site, training.fold, training.variant)[rows]
        if not bench.host.simulated:
            Records(bench.host.run_folder(site)).write_model(training, weights)
        return Scores(case=rows.tolist(), split=split.tolist(), logit=values.tolist())

    def _outgoing(
        self, update: Arrays | None = None, own_model: Arrays | None = None, scores: Scores | None = None
    ) -> Outgoing:
        effort = Effort(
            device=self._hardware.name,
            precision=self._hardware.precision,
            threads=torch.get_num_threads(),
            seconds=time.perf_counter() - self._started,
            training_seconds=self._training_seconds,
            images=self._images,
            graph_failed=self._graph_failed,
        )
        curve = [CurvePoint(epoch=epoch, **figures) for epoch, figures in self._curve.items()]
        self._keep_own_record(curve, scores, effort)
        reply = Reply(curve=curve, effort=effort, scores=scores)
        return Outgoing(reply, update or {}, own_model or {}, self._rarer_class)

    def _keep_own_record(self, curve: list[CurvePoint], scores: Scores | None, effort: Effort) -> None:
        """The site's summaries and its own report are made from this."""
        records = Records(self._bench.host.run_folder(self.name))
        result = records.read_result(self._training) or Result.begin(self._training, self._settings)
        result.add_curve(self.name, curve)
        result.seconds += effort.seconds
        if scores:
            result.scores[self.name] = scores
        records.write_result(result)
