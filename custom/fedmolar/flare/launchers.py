"""The two components of ours that every kit names: the launchers of a job's process.

They quote paths, so that a kit works under a folder with a space. A site's also takes away NVFlare's handlers of
whatever a job does not need, and any job that brings code. The kit's `authorization.json` cannot: NVFlare consults it
only if the server asks, and only once a job is unpacked, which stays ready to start if the server makes that step fail.
"""

from __future__ import annotations

import io
import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any
from zipfile import ZipFile

from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.job_launcher_spec import JobProcessArgs
from nvflare.app_common.job_launcher.process_launcher import ProcessJobLauncher
from nvflare.private.admin_defs import Message, error_reply
from nvflare.private.defs import RequestHeader, TrainingTopic
from nvflare.private.fed.client.admin import RequestProcessor
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors
from nvflare.private.fed.utils.app_authz import AppAuthzService
from nvflare.utils.job_launcher_utils import get_client_job_args, get_server_job_args

# No shell, deleting, restarting, logs or facts of the machine.
_NEEDED_TOPICS = {
    TrainingTopic.CHECK_STATUS,
    TrainingTopic.CHECK_RESOURCE,
    TrainingTopic.CANCEL_RESOURCE,
    TrainingTopic.DEPLOY,
    TrainingTopic.START_JOB,
    TrainingTopic.NOTIFY_JOB_STATUS,
    TrainingTopic.ABORT,
    TrainingTopic.ABORT_TASK,
}
_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# All that a site's app holds: three files of settings, and NVFlare's signatures.
_OF_A_JOB = re.compile(
    r"(config/)?(\.__nvfl_(sig\.json|submitter\.crt))?|config/(config_fed_(client|server)|study)\.json"
)


class ServerLauncher(ProcessJobLauncher):
    """Starts a job's process at the server. Kits name this class by its path."""

    def get_command(self, job_meta: dict[str, Any], fl_ctx: FLContext) -> str:
        """Return the command line for the job in `fl_ctx`."""
        return _command(get_server_job_args(), fl_ctx)


class SiteLauncher(ProcessJobLauncher):
    """Starts a job's process at a site, and guards the site. Kits name this class by its path."""

    def __init__(self) -> None:
        super().__init__()
        # In place, and before the site connects. An error here stops the site, where one in an event would not.
        handlers = ClientRequestProcessors.request_processors
        handlers[:] = [_ForJobsOnly(one) for one in handlers if _NEEDED_TOPICS.issuperset(one.get_topics())]

    def get_command(self, job_meta: dict[str, Any], fl_ctx: FLContext) -> str:
        """Return the command line for the job in `fl_ctx`."""
        return _command(get_client_job_args(), fl_ctx)


class _ForJobsOnly(RequestProcessor):
    """Holds a `handler` to fedmolar's jobs. Deploying empties the kit's folder that an id names, even `startup`."""

    def __init__(self, handler: RequestProcessor) -> None:
        self._handler = handler

    def get_topics(self) -> list[str]:
        return self._handler.get_topics()

    def process(self, req: Message, app_ctx: Any) -> Message:
        job, meta = req.get_header(RequestHeader.JOB_ID), req.get_header(RequestHeader.JOB_META) or {}
        if not all(one is None or (one == job and _UUID.fullmatch(one)) for one in (job, meta.get("job_id", job))):
            return error_reply("a job's id must be a UUID")
        if req.topic == TrainingTopic.DEPLOY and (
            not all(map(_OF_A_JOB.fullmatch, ZipFile(io.BytesIO(req.body)).namelist()))
            or AppAuthzService.derive_local_app_info({}, meta, app_ctx.get_client_name())  # It asks for a container.
        ):
            return error_reply("a job may bring only fedmolar's settings, and no code")
        return self._handler.process(req, app_ctx)


def _command(names: Sequence[str], fl_ctx: FLContext) -> str:
    arguments, words = fl_ctx.get_prop(FLContextKey.JOB_PROCESS_ARGS), [sys.executable]
    for name in filter(arguments.get, names):
        flag, value = arguments[name]
        words += [flag, *value.split()] if name == JobProcessArgs.OPTIONS else [flag, str(value)]
    return shlex.join(words)
