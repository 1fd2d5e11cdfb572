"""The Learner: what a site does for each task. It prepares replies; the Executor decides what of them is sent."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING

from nvflare.apis.fl_context import FLContext
from nvflare.app_common.abstract.learner_spec import Learner

from fedmolar.flare.privacy import filtered
from fedmolar.imports import slow_imports
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.messages import Request, Task
from fedmolar.runs.folder import SiteInfo
from fedmolar.site.description import describe
from fedmolar.site.host import Host
from fedmolar.site.sharing import Outgoing

if TYPE_CHECKING:
    from fedmolar.site.workbench import Workbench

Stream = Callable[[Outgoing], None]


class StudyLearner(Learner):
    """Tasks come through `perform`, not NVFlare's `train` and `validate`, whose results would bypass the sharing level.

    Torch and MONAI take ten seconds to import, so only the tasks that need them do it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._bench: Workbench | None = None
        self._about = SiteInfo()

    def perform(
        self, host: Host, task: Task, site: str, request: Request, arrays: Arrays, stream: Stream, fl_ctx: FLContext
    ) -> Outgoing:
        for folder in host.state_folder.glob("*"):
            if folder.name in request.finished:
                shutil.rmtree(folder, ignore_errors=True)
        if task == Task.DESCRIBE:
            return describe(host, site)
        if task in (Task.TRAIN, Task.SUBMIT_MODEL, Task.VALIDATE):
            return self._compute(host, task, site, request, arrays, stream, fl_ctx)
        from fedmolar.site import findings

        if task == Task.SUMMARIZE:
            return findings.summarize(host, site)
        if task == Task.PLACEMENTS:
            return findings.placements(host, site, request.pooled or {})
        return findings.write_own_report(host, site, self._about.model_copy(update={"sharing": host.gate.level}))

    def _compute(
        self, host: Host, task: Task, site: str, request: Request, arrays: Arrays, stream: Stream, fl_ctx: FLContext
    ) -> Outgoing:
        with slow_imports():
            from fedmolar.site.session import Session
            from fedmolar.site.workbench import Workbench

        assert request.training is not None
        self._bench = self._bench or Workbench(host)
        session = Session(self._bench, request.training, site, request, arrays, stream)
        outgoing = {Task.TRAIN: session.train, Task.SUBMIT_MODEL: session.submit_model}.get(task, session.validate)()
        privacy = host.settings(request.training.variant).privacy
        outgoing.update = filtered(outgoing.update, session.steps, privacy, fl_ctx, session.frozen_entries)
        if effort := outgoing.reply.effort:
            self._about = SiteInfo(device=effort.device, precision=effort.precision, threads=effort.threads)
        return outgoing
