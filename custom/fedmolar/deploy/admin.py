"""The coordinator's connection to a running federation, which outlasts gaps in the network."""

from __future__ import annotations

import io
import logging
import math
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nvflare.apis.fl_exception import FLCommunicationError
from nvflare.apis.job_def import JobMetaKey, RunStatus
from nvflare.fuel.flare_api import api_spec
from nvflare.fuel.flare_api.flare_api import Session, new_secure_session

from fedmolar.errors import InputError, RunFailed
from fedmolar.flare.certificates import expiry_warnings
from fedmolar.flare.controller import STATS_GROUP
from fedmolar.flare.jobs import write_job
from fedmolar.progress import phase, say, warn
from fedmolar.protocol.plan import StudyPlan
from fedmolar_analysis.files import read_json

_POLL_SECONDS = 1
_RETRY_SECONDS = 3
_PORT_SECONDS = 10
_LOGIN_SECONDS = 30
_COMMAND_SECONDS = 15
_CLOSING_SECONDS = 45
_DOWNLOAD_SILENCE_SECONDS = 90  # NVFlare's own 5 s are too few for the first megabyte on a slow link.
_DOWNLOAD_ATTEMPTS, _LISTED_JOBS = 3, 10
_REPEAT = "repeat the command, with --resume unless it is a validation"
_WAITING = (RunStatus.SUBMITTED, RunStatus.APPROVED)
_UNFINISHED = (*_WAITING, RunStatus.DISPATCHED, RunStatus.RUNNING)
_REFUSALS = (api_spec.AuthorizationError, api_spec.InvalidJobDefinition, api_spec.JobNotFound)
_FLARE_ERRORS = (
    *(kind for kind in vars(api_spec).values() if isinstance(kind, type) and issubclass(kind, Exception)),
    FLCommunicationError,
    RuntimeError,  # NVFlare has no class of its own for a failed transfer.
)

_Answer = TypeVar("_Answer")

# NVFlare prints this whenever a download's second piece overtakes its first, which does no harm.
logging.getLogger("nvflare.fuel.f3.streaming.byte_receiver").addFilter(
    lambda record: "exceeds streaming_window_size" not in record.getMessage()
)


class ContactLost(RunFailed):
    """The server, or the way to it, failed. That says nothing against the job."""


class JobState(Enum):
    """What the server knows of a job."""

    ACTIVE = auto()
    FINISHED = auto()
    LOST = auto()  # Deleted, or cut off by a restart of the server, which goes on listing it as running.


@dataclass(frozen=True)
class JobEnd:
    """How a job ended, with NVFlare's own words for it."""

    aborted: bool  # By a command, and not by a crash.
    description: str


class Admin:
    """Commands to the server. One that gets no answer is repeated in a new session, for `patience` seconds."""

    def __init__(self, log_in: Callable[[], Session], patience: float) -> None:
        self._log_in, self._patience = log_in, patience
        try:
            self._session: Session | None = log_in()
        except _FLARE_ERRORS as error:
            raise RunFailed(f"NVFlare's server cannot be reached or refused ({_cause(error)}).") from error

    def close(self) -> None:
        """End the session. A later command opens a new one."""
        if self._session:
            with suppress(*_FLARE_ERRORS):
                self._session.close()
        self._session = None

    def connected_sites(self) -> list[str]:
        """Return the names of the sites that are connected now."""
        return sorted(client.name for client in self._ask(lambda session: session.get_connected_client_list()))

    def bar(self, site: str) -> None:
        """Have the server drop `site`, and turn its name away, also after a restart."""
        self._ask(lambda session: session.disable_client(site))

    def unbar(self, site: str) -> bool:
        """Let `site` in again, and return whether it was barred."""
        return self._ask(lambda session: session.enable_client(site))["clients"][0]["was_disabled"]

    def submit(self, study: StudyPlan, files: Mapping[str, Path] | None = None) -> str:
        """Submit `study`, with `files` for the server, in place of any job that it still has. Returns the job's id."""
        return self._ask(partial(_replace_jobs, study=study, files=files))

    def abort(self, job_id: str) -> bool:
        """Return whether the server took the command to end `job_id`. It is not repeated: someone may be waiting."""
        return self._session is not None and _abort(self._session, job_id)

    def job_state(self, job_id: str) -> JobState:
        """Return the state of the job `job_id`."""
        return self._ask(partial(_look_up, job_id=job_id))[0]

    def jobs(self, id_prefix: str = "") -> dict[str, tuple[JobState, str]]:
        """Return the newest jobs whose id begins with `id_prefix`, by id, each with its state and a line on it."""
        listed = self._ask(lambda session: session.list_jobs(False, _LISTED_JOBS, id_prefix or None, reverse=True))
        return {job[JobMetaKey.JOB_ID]: self._describe(job[JobMetaKey.JOB_ID]) for job in listed}

    @phase("Following the job")
    def follow(self, job_id: str, start_seconds: float, count_rounds: Callable[[int], None]) -> JobEnd:
        """Show a job's progress until it ends.

        Args:
            job_id: The job.
            start_seconds: How long it may wait to be scheduled.
            count_rounds: Called with the number of finished rounds.

        Returns:
            How it ended.
        """
        shown, submitted, deadline = 0, time.monotonic(), math.inf
        while True:
            state, meta = self._ask(partial(_look_up, job_id=job_id))
            if state is JobState.LOST:
                raise RunFailed(f"The server was restarted, or job {job_id} deleted. To go on, {_REPEAT}.")
            status = RunStatus(meta[JobMetaKey.STATUS])
            if state is JobState.FINISHED:
                details = [status.value, *meta.get(JobMetaKey.JOB_DEPLOY_DETAIL, [])]
                return JobEnd(status is RunStatus.FINISHED_ABORTED, "; ".join(details))
            if status in _WAITING and time.monotonic() - submitted > start_seconds:
                raise RunFailed(f"The job did not start. {' '.join(meta.get(JobMetaKey.SCHEDULE_HISTORY, [])[-1:])}")
            stats = self._stats(job_id) if status is RunStatus.RUNNING else {}
            if stats:
                for event in stats["events"]:
                    if event["number"] >= shown:
                        say(event["text"], event.get("done"))
                        shown = event["number"] + 1
                count_rounds(stats["rounds_done"])
            if stats is None or stats.get("complete"):
                deadline = min(deadline, time.monotonic() + _CLOSING_SECONDS)
            if time.monotonic() > deadline:
                self.abort(job_id)  # Its work is over, but NVFlare would wait 15 minutes to hear from a lost site.
            time.sleep(_POLL_SECONDS)

    def download(self, job_id: str, folder: Path) -> Path:
        """Fetch the results of the job `job_id` below `folder`, and return where they lie."""

        def fetch(session: Session) -> Path | str:
            try:
                return Path(session.download_job_result(job_id, str(folder)))
            except (RuntimeError, api_spec.InternalError) as error:
                return _cause(error)

        for attempt in range(_DOWNLOAD_ATTEMPTS):
            if isinstance(outcome := self._ask(fetch), Path):
                return outcome
            if attempt + 1 < _DOWNLOAD_ATTEMPTS:
                say(f"The download of the results failed ({outcome}). Trying again.")
                time.sleep(_RETRY_SECONDS)
        raise ContactLost(
            f"The results of job {job_id} could not be downloaded in {_DOWNLOAD_ATTEMPTS} attempts ({outcome}). "
            f"They stay on the server: to fetch them, {_REPEAT}."
        )

    def _ask(self, command: Callable[[Session], _Answer]) -> _Answer:
        failed_at = None
        while True:
            try:
                self._session = self._session or self._log_in()
                answer = command(self._session)
            except _REFUSALS as error:
                raise RunFailed(f"NVFlare's server refused ({_cause(error)}).") from error
            except _FLARE_ERRORS as error:
                self.close()  # A restarted server no longer knows the session.
                if failed_at is None:
                    failed_at = time.monotonic()
                    say(f"No answer from the server. Trying again for {self._patience} s.")
                elif time.monotonic() - failed_at > self._patience:
                    raise ContactLost(
                        f"The server gave no answer for {self._patience} s ({_cause(error)}). "
                        f"A job that is running goes on: to follow it again, {_REPEAT}."
                    ) from error
                time.sleep(_RETRY_SECONDS)
            else:
                if failed_at is not None:
                    say("The server answers again.")
                return answer

    def _describe(self, job_id: str) -> tuple[JobState, str]:
        state, meta = self._ask(partial(_look_up, job_id=job_id))
        events = (self._stats(job_id) or {}).get("events") if state is JobState.ACTIVE else None
        status = "cut off by a restart" if state is JobState.LOST else meta[JobMetaKey.STATUS].lower()
        began = f"{datetime.fromtimestamp(meta[JobMetaKey.SUBMIT_TIME]):%Y-%m-%d %H:%M}"
        return state, f"{began}  {meta[JobMetaKey.JOB_NAME]}: {status}. {events[-1]['text'] if events else ''}".strip()

    def _stats(self, job_id: str) -> dict[str, Any] | None:
        """None once the job's process has ended. Empty while it is starting or ending, or if it does not answer."""
        assert self._session is not None
        try:
            return self._session.show_stats(job_id, "server").get("server", {}).get(STATS_GROUP, {})
        except api_spec.JobNotRunning:
            return None
        except (*_FLARE_ERRORS, AttributeError):
            return {}


@contextmanager
def connect(kit: Path, patience: float = _LOGIN_SECONDS) -> Iterator[Admin]:
    """Yield a session with the server of the coordinator's `kit`, which outlasts gaps of `patience` seconds."""
    try:
        config = read_json(kit / "startup" / "fed_admin.json")["admin"]
        log_in = partial(_log_in, config["username"], kit.resolve(), config["host"], config["port"])
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{kit} is not an admin's startup kit: it has no readable startup/fed_admin.json.") from error
    for warning in expiry_warnings(kit):
        warn(warning)
    with closing(Admin(log_in, patience)) as admin:
        yield admin


def _log_in(user: str, kit: Path, host: str, port: int) -> Session:
    try:  # NVFlare takes over a minute to give up, and does not say where it tried.
        socket.create_connection((host, port), _PORT_SECONDS).close()
    except OSError as error:
        raise api_spec.NoConnection(
            f"nothing answers at {host}:{port}: {error}. Start the server, or open that port in its firewall"
        ) from error
    with redirect_stdout(io.StringIO()):  # NVFlare prints a greeting.
        session = new_secure_session(
            user, str(kit), timeout=_LOGIN_SECONDS, command_timeout=_COMMAND_SECONDS, auto_login_max_tries=3
        )
    session.api.file_download_progress_timeout = _DOWNLOAD_SILENCE_SECONDS
    return session


def _replace_jobs(session: Session, study: StudyPlan, files: Mapping[str, Path] | None) -> str:
    """Safe to repeat: a job whose submission went unanswered is among those that the next attempt aborts."""
    name = f"fedmolar-{study.id}"
    for earlier in session.list_jobs(name_prefix=name):
        if RunStatus(earlier[JobMetaKey.STATUS]) in _UNFINISHED:
            _abort(session, earlier[JobMetaKey.JOB_ID])
    with tempfile.TemporaryDirectory() as scratch:  # Submitting writes signatures into the folder.
        write_job(Path(scratch) / name, study, simulated=False, files=files)
        return session.submit_job(str(Path(scratch) / name))


def _abort(session: Session, job_id: str) -> bool:
    try:
        session.abort_job(job_id)
    except _FLARE_ERRORS:
        return False
    return True


def _look_up(session: Session, job_id: str) -> tuple[JobState, dict[str, Any]]:
    """The job's state, and NVFlare's record of it."""
    try:
        meta = session.get_job_meta(job_id)
    except api_spec.JobNotFound:
        return JobState.LOST, {}
    status = RunStatus(meta[JobMetaKey.STATUS])
    if status not in _UNFINISHED:
        return JobState.FINISHED, meta
    if status not in _WAITING:
        # A healthy job also has no process just before it starts and while it closes, so that alone does not tell.
        system = session.get_system_info()
        has_process = any(job.job_id == job_id for job in system.job_info)
        if not has_process and meta[JobMetaKey.SUBMIT_TIME] < system.server_info.start_time:
            return JobState.LOST, meta
    return JobState.ACTIVE, meta


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
