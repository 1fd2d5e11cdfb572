"""The Executor: it carries packets between NVFlare and the site, and gives signs of life meanwhile."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from nvflare.apis.dxo import DataKind
from nvflare.apis.executor import Executor
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal

from fedmolar.flare.heartbeat import heartbeat
from fedmolar.flare.wire import ALIVE_EVENT, is_simulated, pack, unpack, workspace
from fedmolar.protocol.envelopes import SendableError, pack_error
from fedmolar.protocol.tasks import TrainRound
from fedmolar.runs.folder import DATA_FOLDER
from fedmolar.site.answering import answer, explain_error


class StudyExecutor(Executor):
    """Takes every task. `learner_id` and `writer_id` name the job's Learner and its TensorBoard writer."""

    def __init__(self, learner_id: str, writer_id: str) -> None:
        super().__init__()
        self._learner_id, self._writer_id = learner_id, writer_id

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        """Answer the request in `shareable`. Nothing may escape: NVFlare copies an exception's text to the server."""
        try:
            with heartbeat(partial(self._beat, fl_ctx)) as progressed:
                context = fl_ctx.get_engine().get_component(self._learner_id).context(fl_ctx)
                context.tick = partial(_tick, progressed, abort_signal)
                packet = answer(context, unpack(shareable), fl_ctx.get_job_id(), partial(self._log_scalars, fl_ctx))
        except Exception as error:
            # The site's file may be what could not be read, so its default folder is all there is.
            cause = explain_error(error, is_simulated(fl_ctx), workspace(fl_ctx) / DATA_FOLDER)
            packet = pack_error(fl_ctx.get_identity_name(), cause)
        return pack(packet, DataKind.WEIGHT_DIFF if task_name == TrainRound.__name__ else DataKind.WEIGHTS)

    def _beat(self, fl_ctx: FLContext) -> None:
        with fl_ctx.get_engine().new_context() as own_context:
            self.fire_fed_event(ALIVE_EVENT, Shareable(), own_context)

    def _log_scalars(self, fl_ctx: FLContext, run: str, figures: dict[str, float], epoch: int) -> None:
        writer = fl_ctx.get_engine().get_component(self._writer_id)
        for name, value in figures.items():
            writer.add_scalar(name, value, epoch, run=run)


def _tick(progressed: Callable[[], None], abort_signal: Signal) -> None:
    if abort_signal.triggered:
        raise SendableError("the job was aborted.")
    progressed()
