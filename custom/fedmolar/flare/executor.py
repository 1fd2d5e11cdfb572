"""The Executor: it hands each task to the Learner, gives signs of life meanwhile, and lets no error's text out."""

from __future__ import annotations

from functools import partial

from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.app_common.executors.learner_executor import LearnerExecutor

from fedmolar.flare.heartbeat import heartbeat
from fedmolar.flare.learner import PROGRESSED, WRITER
from fedmolar.flare.wire import ALIVE_EVENT, is_simulated, pack, workspace
from fedmolar.protocol.envelopes import pack_error
from fedmolar.runs.folder import DATA_FOLDER
from fedmolar.site.answering import explain_error

# The Learner's method for each task of our controller that trains or validates. All others go to `answer`.
_METHODS = {"TrainRound": "train", "FitOwnHead": "train", "Validate": "validate", "Score": "validate"}


class StudyExecutor(LearnerExecutor):
    """Takes every task of our controller and, only in a simulation, those of NVFlare's own.

    Args:
        learner_id: The job's Learner.
        writer_id: Its TensorBoard writer.
    """

    def __init__(self, learner_id: str, writer_id: str) -> None:
        super().__init__(learner_id)
        self._writer_id = writer_id

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        """Answer the request in `shareable`. Nothing may escape: NVFlare copies an exception's text to the server."""
        fl_ctx.set_prop(WRITER, fl_ctx.get_engine().get_component(self._writer_id), private=True, sticky=False)
        if is_simulated(fl_ctx) and task_name in (self.train_task, self.validate_task, self.submit_model_task):
            return super().execute(task_name, shareable, fl_ctx, abort_signal)
        try:
            with heartbeat(partial(self._beat, fl_ctx)) as progressed:
                fl_ctx.set_prop(PROGRESSED, progressed, private=True, sticky=False)
                learner = fl_ctx.get_engine().get_component(self.learner_id)
                return getattr(learner, _METHODS.get(task_name, "answer"))(shareable, fl_ctx, abort_signal)
        except Exception as error:
            # The site's file may be what could not be read, so its default folder is all there is.
            cause = explain_error(error, is_simulated(fl_ctx), workspace(fl_ctx) / DATA_FOLDER)
            return pack(pack_error(fl_ctx.get_identity_name(), cause))

    def _beat(self, fl_ctx: FLContext) -> None:
        with fl_ctx.get_engine().new_context() as own_context:
            self.fire_fed_event(ALIVE_EVENT, Shareable(), own_context)
