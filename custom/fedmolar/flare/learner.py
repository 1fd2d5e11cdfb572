"""The Learner: it holds a site's context for as long as the site's process lives."""

from __future__ import annotations

from nvflare.apis.fl_context import FLContext
from nvflare.app_common.abstract.learner_spec import Learner

from fedmolar.flare.privacy import filtered
from fedmolar.flare.wire import app_folder, is_simulated, workspace
from fedmolar.protocol.plan import StudyPlan
from fedmolar.site.context import SiteContext


class StudyLearner(Learner):
    """NVFlare's own `train` and `validate` are left unused, because their results would bypass the sharing gate."""

    def __init__(self) -> None:
        super().__init__()
        self._context: SiteContext | None = None

    def context(self, fl_ctx: FLContext) -> SiteContext:
        """Return the site's context in the job of `fl_ctx`."""
        if self._context is None:
            client, job_id = fl_ctx.get_identity_name(), fl_ctx.get_job_id()
            plan = StudyPlan.read(app_folder(fl_ctx) / "config")
            self._context = SiteContext.open(client, plan, workspace(fl_ctx), job_id, is_simulated(fl_ctx))
            self._context.update_filter = filtered
        return self._context
