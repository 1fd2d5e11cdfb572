"""The Learner: a site's work, for our controller and, in a simulation, for NVFlare's own.

Whoever asks, each request is admitted and each reply passes the sharing gate, in `site.answering`.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nvflare.apis.dxo import DXO, DataKind, MetaKey, from_shareable
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable, make_reply
from nvflare.apis.signal import Signal
from nvflare.app_common.abstract.learner_spec import Learner
from nvflare.app_common.app_constant import AlgorithmConstants, AppConstants, ValidateType

from fedmolar.data.splits import TRAIN
from fedmolar.errors import InputError
from fedmolar.flare.privacy import filtered
from fedmolar.flare.wire import RECORD, app_folder, is_simulated, pack, unpack, workspace
from fedmolar.models.arithmetic import moved
from fedmolar.models.tensor_files import Arrays, load_arrays, prefixed, save_arrays, under
from fedmolar.protocol.envelopes import Answer, Envelope, Packet, SendableError, unpack_answers
from fedmolar.protocol.messages import MODEL
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.tasks import ModelReply, TrainRound, Validate
from fedmolar.server.initial import initial_model, write_initial_models
from fedmolar.site.answering import answer
from fedmolar.site.context import SiteContext

# Private properties of a task's context, which only our Executor sets: a function to call when work has progressed,
# and the TensorBoard writer.
PROGRESSED, WRITER = "fedmolar.progressed", "fedmolar.writer"


class StudyLearner(Learner):
    """Trains and validates at one site, as the job's `config/study.json` says.

    A task of NVFlare's own FedAvg or cross-site evaluation holds weights and no request. In a simulation the study
    supplies the request. At a real site the Learner answers only `StudyExecutor`, and only a request.
    """

    _context: SiteContext | None = None

    def train(self, data: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        """Train from the weights in `data`, in the job of `fl_ctx`, unless `abort_signal` stops it."""
        return self._serve(_StockSite.train, data, fl_ctx, abort_signal)

    def validate(self, data: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        """Judge the weights in `data` on held-out cases. The arguments are those of `train`."""
        return self._serve(_StockSite.validate, data, fl_ctx, abort_signal)

    def get_model_for_validation(self, model_name: str, fl_ctx: FLContext) -> Shareable:
        """Return the weights that a simulated site last trained in the job of `fl_ctx`, whatever `model_name` says."""
        if not is_simulated(fl_ctx):
            return make_reply(ReturnCode.TASK_UNSUPPORTED)
        return DXO(DataKind.WEIGHTS, load_arrays(_trained_file(self._site(fl_ctx)))).to_shareable()

    def answer(self, data: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        """Answer any request of our controller. The arguments are those of `train`."""
        if not (is_simulated(fl_ctx) or fl_ctx.get_prop(PROGRESSED)):
            return make_reply(ReturnCode.TASK_UNSUPPORTED)
        request = unpack(data)
        kind = DataKind.WEIGHT_DIFF if request.record["task"] == TrainRound.__name__ else DataKind.WEIGHTS
        return pack(self._exchange(fl_ctx, abort_signal, request), kind)

    def _serve(self, stock: Callable[..., Shareable], data: Shareable, fl_ctx: FLContext, abort: Signal) -> Shareable:
        if not is_simulated(fl_ctx) or RECORD in from_shareable(data).meta:
            return self.answer(data, fl_ctx, abort)
        return stock(_StockSite(self._site(fl_ctx), partial(self._exchange, fl_ctx, abort)), data)

    def _site(self, fl_ctx: FLContext) -> SiteContext:
        """It lasts as long as the process does."""
        if self._context is None:
            client, plan = fl_ctx.get_identity_name(), StudyPlan.read(app_folder(fl_ctx) / "config")
            self._context = SiteContext.open(client, plan, workspace(fl_ctx), fl_ctx.get_job_id(), is_simulated(fl_ctx))
            self._context.update_filter = filtered
            if self._context.policy.device == "cpu":
                os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Or AdamW would open GPU 0, to ask whether it is capturing.
        return self._context

    def _exchange(self, fl_ctx: FLContext, abort_signal: Signal, packet: Packet) -> Packet:
        context, writer = self._site(fl_ctx), fl_ctx.get_prop(WRITER)

        def tick() -> None:
            if abort_signal.triggered:
                raise SendableError("the job was aborted.")
            fl_ctx.get_prop(PROGRESSED, bool)()

        def log_scalars(run: str, figures: dict[str, float], epoch: int) -> None:
            for name, value in figures.items() if writer else ():
                writer.add_scalar(name, value, epoch, run=run)

        context.tick = tick
        return answer(context, packet, fl_ctx.get_job_id(), log_scalars)


def _trained_file(context: SiteContext) -> Path:
    """On the disk, since the simulator may give each task a new process."""
    return context.run_folder(context.client).work / "trained.safetensors"


class _StockSite:
    """Turns the tasks of NVFlare's own controllers into requests about the study's one model, and the replies back."""

    def __init__(self, context: SiteContext, exchange: Callable[[Packet], Packet]) -> None:
        self._context, self._exchange, plan = context, exchange, context.plan
        self._training, *others = plan.planned
        if others or self._training.arm not in ("fedavg", "fedprox") or plan.secure or plan.workers:
            raise InputError(
                "NVFlare's own controllers need a study of one model, by fedavg or fedprox, with a client for each "
                "site and no secure sums. Write it with `fedmolar jobs --client-per-site`."
            )
        self._settings, run = plan.settings_of(self._training), context.run_folder(context.client)
        write_initial_models(plan, run)
        self._initial = initial_model(run, self._settings.model, self._training.seed)

    def train(self, data: Shareable) -> Shareable:
        """Return the change to the weights in `data`. If it has none, return weights trained from the study's own."""
        sent, round = from_shareable(data), data.get_header(AppConstants.CURRENT_ROUND, 0)
        federation, mu = self._settings.federation, self._settings.strategy.mu if self._training.arm == "fedprox" else 0
        if round >= self._settings.train.rounds or (sent.get_meta_prop(AlgorithmConstants.FEDPROX_MU) or mu) != mu:
            raise InputError("The controller's num_rounds and fedprox_mu must be the study's train.rounds and mu.")
        weights, earlier = self._weights(data), round - 1 if round and federation.keep_optimizer else None
        change = under(MODEL, self._ask(TrainRound, weights, rounds_done=round, state_round=earlier).arrays)
        save_arrays(_trained_file(self._context), trained := moved(weights, change))
        (cases,) = self._context.rows(self._context.client, self._training, TRAIN).values()
        # NVFlare weighs a site by this number.
        meta = {MetaKey.NUM_STEPS_CURRENT_ROUND: len(cases) if federation.weighting == "size" else 1}
        kind, arrays = (DataKind.WEIGHT_DIFF, change) if sent.data else (DataKind.WEIGHTS, trained)
        return DXO(kind, arrays, meta).to_shareable()

    def validate(self, data: Shareable) -> Shareable:
        """Return the validation figures of the weights in `data`. Those before a round go on the site's curve."""
        before = data.get_header(AppConstants.VALIDATE_TYPE) == ValidateType.BEFORE_TRAIN_VALIDATE
        round = data.get_header(AppConstants.CURRENT_ROUND, 0) if before else 0
        curve = self._ask(Validate, self._weights(data), rounds_done=max(round, 1), on_curve=round > 0).reply.curve
        figures = curve[0].figures if curve else {}
        return DXO(DataKind.METRICS, {MetaKey.INITIAL_METRICS: figures} if before else figures).to_shareable()

    def _weights(self, data: Shareable) -> Arrays:
        return {name: np.asarray(one) for name, one in from_shareable(data).data.items()} or self._initial.weights()

    def _ask(self, kind: type[TrainRound | Validate], weights: Arrays, **fields: Any) -> Answer[ModelReply]:
        request = kind(training=self._training, architecture=self._initial.architecture, **fields)
        reply = self._exchange(Envelope(request, [site := self._context.client], prefixed(MODEL, weights)).pack())
        return unpack_answers(reply, request, [site])[site]
