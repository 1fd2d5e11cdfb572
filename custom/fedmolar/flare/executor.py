"""The Executor: it hands each task to the Learner, and is the only code at a site that sends anything."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nvflare.apis.dxo import DataKind
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal

from fedmolar.flare.heartbeat import heartbeat
from fedmolar.flare.wire import ALIVE_EVENT, pack, unpack
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.messages import Reply, Request, Task
from fedmolar.protocol.plan import Study
from fedmolar.runs.folder import DATA_FOLDER
from fedmolar.site.faults import SiteFault, keep_details, sendable_cause
from fedmolar.site.host import Host
from fedmolar.site.sharing import Outgoing
from fedmolar_analysis.roles import POOLED


class StudyExecutor(Executor):
    def __init__(self, learner_id: str, writer_id: str) -> None:
        super().__init__()
        self._learner_id, self._writer_id = learner_id, writer_id
        self._host: Host | None = None

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        record, arrays = unpack(shareable)
        replies: dict[str, Reply] = {}
        sent: Arrays = {}
        site, context = record["sites"][0], {"job": fl_ctx.get_job_id(), "task": task_name}
        # Nothing may escape from here: NVFlare copies the text of an exception to the server.
        try:
            with heartbeat(partial(self._beat, fl_ctx)) as progressed:
                host = self._host = self._host or _open_host(fl_ctx)
                host.tick = partial(_tick, progressed, abort_signal)
                request = Request.model_validate(record)
                host.admit(request)
                context |= request.training.columns if request.training else {}
                learner = fl_ctx.get_engine().get_component(self._learner_id)
                for site in request.sites:
                    stream = partial(self._stream, host, request, site, context, fl_ctx)
                    outgoing = learner.perform(host, Task(task_name), site, request, arrays, stream, fl_ctx)
                    replies[site], sent = host.gate.release(outgoing, context, pooled=host.simulated and site == POOLED)
        except Exception as error:
            replies, sent = {site: self._fault(error, context, fl_ctx)}, {}
        kind = DataKind.WEIGHT_DIFF if task_name == Task.TRAIN else DataKind.WEIGHTS
        return pack({site: r.model_dump(mode="json", exclude_none=True) for site, r in replies.items()}, sent, kind)

    def _beat(self, fl_ctx: FLContext) -> None:
        with fl_ctx.get_engine().new_context() as own_context:
            self.fire_fed_event(ALIVE_EVENT, Shareable(), own_context)

    def _stream(
        self, host: Host, request: Request, site: str, context: dict[str, object], fl_ctx: FLContext, outgoing: Outgoing
    ) -> None:
        assert request.training is not None
        reply, _ = host.gate.release(outgoing, context | {"task": "tensorboard"})
        writer = fl_ctx.get_engine().get_component(self._writer_id)
        for point in reply.curve or ():
            for name, value in point.figures.items():
                writer.add_scalar(name, value, point.epoch, run=host.study.tensorboard_run(request.training, site))

    def _fault(self, error: Exception, context: dict[str, object], fl_ctx: FLContext) -> Reply:
        reply = Reply(error=sendable_cause(error, _is_simulated(fl_ctx)))
        if _is_simulated(fl_ctx):
            self.logger.error("".join(traceback.format_exception(error)))
            return reply
        try:
            # Without a host, the site's file could not be read, so its default folder is all there is.
            keep_details(error, Path(self._host.policy.folder) if self._host else _workspace(fl_ctx) / DATA_FOLDER)
            return self._host.gate.release(Outgoing(reply), context)[0] if self._host else reply
        except OSError:
            return Reply(error="it cannot write to its own folder.")


def _tick(progressed: Callable[[], None], abort_signal: Signal) -> None:
    if abort_signal.triggered:
        raise SiteFault("the job was aborted.")
    progressed()


def _is_simulated(fl_ctx: FLContext) -> bool:
    return bool(fl_ctx.get_prop(FLContextKey.SIMULATE_MODE))


def _workspace(fl_ctx: FLContext) -> Path:
    return Path(fl_ctx.get_engine().get_workspace().get_root_dir()).resolve()


def _open_host(fl_ctx: FLContext) -> Host:
    study = Study.read(Path(fl_ctx.get_prop(FLContextKey.APP_ROOT)) / "config")
    return Host.open(fl_ctx.get_identity_name(), study, _workspace(fl_ctx), fl_ctx.get_job_id(), _is_simulated(fl_ctx))
