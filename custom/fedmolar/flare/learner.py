"""The Learner: it holds a site's tasks for as long as the site's process lives."""

from __future__ import annotations

from pathlib import Path

from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.app_common.abstract.learner_spec import Learner

from fedmolar.flare.privacy import filtered
from fedmolar.protocol.plan import StudyPlan
from fedmolar.site.context import SiteContext
from fedmolar.site.tasks import SiteTasks


class StudyLearner(Learner):
    """NVFlare's own `train` and `validate` are left unused, because their results would bypass the sharing gate."""

    def __init__(self) -> None:
        super().__init__()
        self._tasks: SiteTasks | None = None

    def tasks(self, fl_ctx: FLContext) -> SiteTasks:
        if self._tasks is None:
            plan = StudyPlan.read(Path(fl_ctx.get_prop(FLContextKey.APP_ROOT)) / "config")
            client, job_id = fl_ctx.get_identity_name(), fl_ctx.get_job_id()
            context = SiteContext.open(client, plan, workspace(fl_ctx), job_id, is_simulated(fl_ctx))
            self._tasks = SiteTasks(context, filtered)
        return self._tasks


def is_simulated(fl_ctx: FLContext) -> bool:
    return bool(fl_ctx.get_prop(FLContextKey.SIMULATE_MODE))


def workspace(fl_ctx: FLContext) -> Path:
    return Path(fl_ctx.get_engine().get_workspace().get_root_dir()).resolve()
