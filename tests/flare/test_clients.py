import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import pytest

from fedmolar.flare.clients import Clients, SimulatorProcesses


def start(client, last_words):
    """Like the simulator's workers, it has its client's name among its arguments. It ends when its input does."""
    code = f"import os, signal, sys; sys.stdin.read(); {last_words}"
    return subprocess.Popen([sys.executable, "-c", code, "--client", client], stdin=subprocess.PIPE)


@pytest.mark.parametrize(
    ("last_words", "seen", "advice"),
    [
        ("sys.exit(3)", "exited with status 3", None),
        ("signal.raise_signal(signal.SIGTERM)", "was ended by SIGTERM", None),
        ("signal.raise_signal(signal.SIGKILL)", "was ended by SIGKILL", "memory"),
        ("signal.raise_signal(signal.SIGBUS)", "was ended by SIGBUS", "disk"),
    ],
)
def test_a_lost_process_is_reported_by_how_it_ended(last_words, seen, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # For a core dump.
    processes = SimulatorProcesses()
    process = start("site-2", last_words)
    assert processes.death_of("site-2") is None
    process.communicate()
    del process  # As the simulator does.
    death = processes.death_of("site-2")
    assert death.startswith(f"lost its process, which {seen}.")
    assert [word for word in ("memory", "disk") if word in death] == ([advice] if advice else [])
    assert processes.death_of("site-1") is None


def test_a_client_whose_next_process_runs_is_not_lost():
    processes = SimulatorProcesses()
    with start("site-1", "pass"):
        processes.death_of("site-1")
    with start("site-1", "pass"):
        assert processes.death_of("site-1") is None


def test_a_retired_client_gets_no_task_and_the_last_one_is_never_retired():
    names = ["a", "b", "c"]
    clients = Clients(names)
    assert [clients.retire(name) for name in names] == [2, 1, None]
    clients.heard_from("a")
    with clients.reserve(names, lambda: None) as client:
        assert client == "c"
    clients.lost["c"] = "died."
    with clients.reserve(names, pytest.fail) as client:
        assert client is None


def test_no_client_has_two_tasks_at_once_and_every_task_gets_one():
    clients, working = Clients(["a", "b"]), {"a": Lock(), "b": Lock()}

    def task(_):
        with clients.reserve(["a", "b"], lambda: None) as client:
            assert working[client].acquire(blocking=False)
            time.sleep(0.001)
            working[client].release()
            return client

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(task, range(200))) == {"a", "b"}
