"""The ways of giving up, which a real server would take minutes to show. See also api/test_submit.py."""

from types import SimpleNamespace

import pytest
from nvflare.fuel.flare_api import api_spec

from fedmolar.deploy import admin
from fedmolar.deploy.admin import Admin, ContactLost, JobState
from fedmolar.errors import RunFailed


class Server:
    """Started at time 100. It lists one job as running until that is aborted."""

    def __init__(self, submitted=200, has_process=True, error=None):
        self.meta = {"status": "RUNNING", "submit_time": submitted}
        self.processes = [api_spec.JobInfo("job", "app")] if has_process else []
        self.error = error

    def get_job_meta(self, job_id):
        if self.error:
            raise self.error
        return self.meta

    def get_system_info(self):
        return api_spec.SystemInfo(api_spec.ServerInfo("started", 100), [], self.processes)

    def show_stats(self, job_id, target):
        raise api_spec.JobNotRunning

    def abort_job(self, job_id):
        self.meta["status"] = "FINISHED:ABORTED"

    def close(self):
        pass

    def admin(self):
        return Admin(lambda: self, patience=600)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(admin, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("server", "state"),
    [
        (Server(), JobState.ACTIVE),
        (Server(has_process=False), JobState.ACTIVE),
        (Server(submitted=50), JobState.ACTIVE),
        (Server(submitted=50, has_process=False), JobState.LOST),
        (Server(error=api_spec.JobNotFound()), JobState.LOST),
    ],
)
def test_a_listed_job_is_lost_only_if_a_restart_took_its_process(server, state):
    assert server.admin().job_state("job") is state


def test_a_silent_server_is_given_the_whole_timeout(clock):
    with pytest.raises(ContactLost, match=r"no answer for 600 s \(NoConnection.*--resume"):
        Server(error=api_spec.NoConnection()).admin().follow("job", 10, print)
    assert 600 < clock.now < 610


def test_a_refusal_is_not_repeated(clock):
    with pytest.raises(RunFailed, match="refused"):
        Server(error=api_spec.AuthorizationError()).admin().job_state("job")
    assert clock.now == 0


def test_a_job_whose_process_has_ended_does_not_wait_for_a_lost_site(clock):
    assert Server(has_process=False).admin().follow("job", 10, print).aborted
    assert 45 < clock.now < 50
