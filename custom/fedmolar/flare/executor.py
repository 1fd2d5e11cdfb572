"""The Executor: it hands each task to the Learner, and is the only code at a site that sends anything."""

from __future__ import annotations

import time
import traceback
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from nvflare.apis.dxo import DataKind
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal

from fedmolar.flare.wire import ALIVE_EVENT, pack, unpack
from fedmolar.site.host import Host, SiteFault
from fedmolar.site.sharing import Outgoing
from fedmolar.study.messages import Reply, Request, Task
from fedmolar.study.plan import POOLED, Study

_SIGN_OF_LIFE_SECONDS = 2
_MEMORY_WORDS = ("MemoryError", "out of memory", "can't allocate memory")  # Python's, CUDA's and PyTorch's words.
_OUT_OF_MEMORY = (
    "it ran out of memory. Lower train.batch_size or image.size; in a simulation also run.processes; "
    "on a GPU also run.resident_mb."
)


class StudyExecutor(Executor):
    def __init__(self, learner_id: str, writer_id: str) -> None:
        super().__init__()
        self._learner_id, self._writer_id = learner_id, writer_id
        self._host: Host | None = None
        self._last_sign_of_life = 0.0

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        record, arrays = unpack(shareable)
        replies: dict[str, Reply] = {}
        sent = {}
        site = record["sites"][0]
        # Nothing may escape from here: NVFlare copies the text of an exception to the server.
        try:
            host = self._host = self._host or _open_host(fl_ctx)
            host.tick = partial(self._tick, fl_ctx, abort_signal)
            request, learner = Request.model_validate(record), fl_ctx.get_engine().get_component(self._learner_id)
            for site in request.sites:
                context = {"job": fl_ctx.get_job_id(), "task": task_name}
                if request.training:
                    context |= request.training.columns
                stream = partial(self._stream, host, request, site, context, fl_ctx)
                outgoing = learner.perform(host, Task(task_name), site, request, arrays, stream, fl_ctx)
                replies[site], sent = host.gate.release(outgoing, context, pooled=site == POOLED)
        except Exception as error:
            replies, sent = {site: self._fault(error, task_name, fl_ctx)}, {}
        kind = DataKind.WEIGHT_DIFF if task_name == Task.TRAIN else DataKind.WEIGHTS
        return pack({site: r.model_dump(mode="json", exclude_none=True) for site, r in replies.items()}, sent, kind)

    def _tick(self, fl_ctx: FLContext, abort_signal: Signal) -> None:
        if abort_signal.triggered:
            raise SiteFault("the job was aborted.")
        if time.monotonic() - self._last_sign_of_life > _SIGN_OF_LIFE_SECONDS:
            self._last_sign_of_life = time.monotonic()
            with fl_ctx.get_engine().new_context() as context:
                self.fire_fed_event(ALIVE_EVENT, Shareable(), context)

    def _stream(
        self, host: Host, request: Request, site: str, context: dict[str, object], fl_ctx: FLContext, outgoing: Outgoing
    ) -> None:
        assert request.training is not None
        reply, _ = host.gate.release(outgoing, context | {"task": "tensorboard"})
        writer = fl_ctx.get_engine().get_component(self._writer_id)
        for point in reply.curve or ():
            for name, value in point.figures.items():
                writer.add_scalar(name, value, point.epoch, run=host.study.tensorboard_run(request.training, site))

    def _fault(self, error: Exception, task_name: str, fl_ctx: FLContext) -> Reply:
        """An error's text may name a file or a patient, so a real site keeps it and sends only its kind."""
        details = "".join(traceback.format_exception(error))
        if isinstance(error, SiteFault):
            cause = str(error)
        elif any(words in details for words in _MEMORY_WORDS):
            cause = _OUT_OF_MEMORY
        elif _is_simulated(fl_ctx):
            cause = f"{type(error).__name__}: {error}"
        else:
            cause = f"{type(error).__name__}. The site has the details in its errors.log."
        folder = Path(self._host.policy.folder) if self._host else _workspace(fl_ctx) / "fedmolar"
        if _is_simulated(fl_ctx):
            self.logger.error(details)
            return Reply(error=cause)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / "errors.log").open("a", encoding="utf-8") as log:
                log.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} task {task_name}\n{details}\n")
            if self._host:
                self._host.gate.release(Outgoing(Reply(error=cause)), {"job": fl_ctx.get_job_id(), "task": task_name})
        except OSError:
            cause = "it cannot write to its own folder."
        return Reply(error=cause)


def _is_simulated(fl_ctx: FLContext) -> bool:
    return bool(fl_ctx.get_prop(FLContextKey.SIMULATE_MODE))


def _workspace(fl_ctx: FLContext) -> Path:
    return Path(fl_ctx.get_engine().get_workspace().get_root_dir()).resolve()


def _open_host(fl_ctx: FLContext) -> Host:
    study = Study.read(Path(fl_ctx.get_prop(FLContextKey.APP_ROOT)) / "config")
    return Host.open(fl_ctx.get_identity_name(), study, _workspace(fl_ctx), fl_ctx.get_job_id(), _is_simulated(fl_ctx))
