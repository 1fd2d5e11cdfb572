"""NVFlare's launchers of a job's process, with the paths quoted, so that a kit works under a folder with a space."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from typing import Any

from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.job_launcher_spec import JobProcessArgs
from nvflare.app_common.job_launcher.process_launcher import ProcessJobLauncher
from nvflare.utils.job_launcher_utils import get_client_job_args, get_server_job_args


class ServerLauncher(ProcessJobLauncher):
    """Starts a job's process at the server. Kits name this class by its path."""

    def get_command(self, job_meta: dict[str, Any], fl_ctx: FLContext) -> str:
        """Return the command line for the job in `fl_ctx`."""
        return _command(get_server_job_args(), fl_ctx)


class SiteLauncher(ProcessJobLauncher):
    """Starts a job's process at a site. Kits name this class by its path."""

    def get_command(self, job_meta: dict[str, Any], fl_ctx: FLContext) -> str:
        """Return the command line for the job in `fl_ctx`."""
        return _command(get_client_job_args(), fl_ctx)


def _command(names: Sequence[str], fl_ctx: FLContext) -> str:
    arguments, words = fl_ctx.get_prop(FLContextKey.JOB_PROCESS_ARGS), [sys.executable]
    for name in filter(arguments.get, names):
        flag, value = arguments[name]
        words += [flag, *value.split()] if name == JobProcessArgs.OPTIONS else [flag, str(value)]
    return shlex.join(words)
