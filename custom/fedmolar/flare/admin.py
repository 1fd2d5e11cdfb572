"""The coordinator's connection to a running federation."""

from __future__ import annotations

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nvflare.fuel.flare_api import api_spec
from nvflare.fuel.flare_api.flare_api import Session, new_secure_session

from fedmolar.errors import InputError, RunFailed
from fedmolar.flare.controller import STATS_GROUP
from fedmolar.flare.jobs import write_job
from fedmolar.protocol.plan import Study
from fedmolar.server.progress import Show
from fedmolar_analysis.files import read_json

_POLL_SECONDS = 1
_LOGIN_SECONDS = 30
_CLOSING_SECONDS = 45
_FLARE_ERRORS = tuple(
    kind for kind in vars(api_spec).values() if isinstance(kind, type) and issubclass(kind, Exception)
)


class Admin:
    def __init__(self, session: Session) -> None:
        self._session = session

    def connected_sites(self) -> list[str]:
        return sorted(client.name for client in self._session.get_connected_client_list())

    def abort_earlier_jobs(self, study: Study) -> None:
        """After a restart, NVFlare still lists the job that it lost as running."""
        for job in self._session.list_jobs(name_prefix=_job_name(study)):
            if not job["status"].startswith("FINISHED"):
                self.abort(job["job_id"])

    def abort(self, job_id: str) -> None:
        with suppress(*_FLARE_ERRORS):
            self._session.abort_job(job_id)

    def submit(self, study: Study) -> str:
        with tempfile.TemporaryDirectory() as scratch:  # Submitting writes signatures into the folder.
            job = Path(scratch) / _job_name(study)
            write_job(job, study, simulated=False)
            return self._session.submit_job(str(job))

    def follow(self, job_id: str, start_seconds: float, show: Show, count_rounds: Callable[[int], None]) -> str:
        """Returns NVFlare's last status of the job."""
        shown, submitted, deadline = 0, time.monotonic(), math.inf
        while not (status := (meta := self._session.get_job_meta(job_id))["status"]).startswith("FINISHED"):
            if status == "SUBMITTED" and time.monotonic() - submitted > start_seconds:
                raise RunFailed(f"The job did not start. {' '.join(meta.get('schedule_history', [])[-1:])}")
            stats = self._stats(job_id) if status == "RUNNING" else {}
            if stats:
                count_rounds(stats["rounds_done"])
            for event in stats.get("events", ()):
                if event["number"] >= shown:
                    show(event)
                    shown = event["number"] + 1
            if stats.get("complete"):
                deadline = min(deadline, time.monotonic() + _CLOSING_SECONDS)
            if time.monotonic() > deadline:
                self.abort(job_id)  # The results are whole, but NVFlare would wait 15 minutes to hear from a lost site.
            time.sleep(_POLL_SECONDS)
        refusals = [line for line in meta.get("job_deploy_detail", []) if not line.endswith(": OK")]
        return " ".join([status, *refusals])

    def download(self, job_id: str, folder: Path) -> Path:
        return Path(self._session.download_job_result(job_id, str(folder)))

    def _stats(self, job_id: str) -> dict[str, Any]:
        """Empty while the job's process is starting or ending."""
        with suppress(*_FLARE_ERRORS, AttributeError):
            return self._session.show_stats(job_id, "server").get("server", {}).get(STATS_GROUP, {})
        return {}


@contextmanager
def connect(kit: Path) -> Iterator[Admin]:
    try:
        user = read_json(kit / "startup" / "fed_admin.json")["admin"]["username"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{kit} is not an admin's startup kit: it has no readable startup/fed_admin.json.") from error
    try:
        session = new_secure_session(user, str(kit.resolve()), timeout=_LOGIN_SECONDS)
        try:
            yield Admin(session)
        finally:
            with suppress(*_FLARE_ERRORS):
                session.close()
    except _FLARE_ERRORS as error:
        raise RunFailed(f"NVFlare's server cannot be reached or refused ({type(error).__name__}: {error}).") from error


def _job_name(study: Study) -> str:
    return f"fedmolar-{study.id}"
