import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedmolar import phases
from fedmolar.api import progress
from fedmolar.api.progress import shown_progress
from fedmolar.phases import counted, phase, watching
from support.commands import table, wait_until
from support.memory import run_in_memory


class Screen(io.StringIO):
    def __init__(self, is_terminal=False):
        super().__init__()
        self.isatty = lambda: is_terminal

    def wait_for(self, words):
        wait_until(lambda: words in self.getvalue(), seconds=60)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_LOOK_SECONDS", 0.01)
    monkeypatch.setenv("TERM", "xterm")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_the_innermost_phase_is_shown_with_its_count(monkeypatch, is_terminal):
    monkeypatch.setattr(sys, "stdout", out := Screen(is_terminal))
    monkeypatch.setattr(sys, "stderr", err := Screen())
    shown, other = (out, err) if is_terminal else (err, out)
    with shown_progress(), phase("Outer [bold]"):
        for done, _ in enumerate(counted("Inner", "ab")):
            shown.wait_for(f"Inner: {done} of 2")
        shown.wait_for("Outer [bold]")
    assert not other.getvalue()


def test_a_log_gets_a_line_for_each_step_and_signs_of_life_between_them(monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := Screen())
    monkeypatch.setattr(sys, "stderr", err := Screen())
    with shown_progress() as show:
        show({"text": "round 1", "is_step": True, "done": 0.25, "seconds_left": 600})
        err.wait_for("Still working")
    assert out.getvalue() == "[ 25%] round 1, about 10 min left\n"


def test_a_phase_ends_with_its_loop_and_belongs_to_its_own_thread():
    with watching() as current, ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError):
            for _ in counted("Failing", [1, 2]):
                assert str(current()) == "Failing: 0 of 2"
                raise KeyError
        assert current() is None
        assert pool.submit(phase("Elsewhere")(current)).result() is None


def test_each_loop_of_a_study_counts_to_its_end(monkeypatch, tmp_path, undrawn):
    begun, begin = [], phases.Phase
    monkeypatch.setattr(phases, "Phase", lambda *about: begun.append(begin(*about)) or begun[-1])
    run_in_memory(tmp_path, report=True, analysis__pictures=True, arms=["centralized", "fedavg"], train__rounds=1)
    split = table(tmp_path, "split.csv")
    tested = split["split"].eq("test").sum()
    assert {
        "Drawing the sites' phantoms: 3 of 3",
        f"Checking images: {len(split)} of {len(split)}",
        "Writing model files: 2 of 2",
        f"Reading images for Grad-CAM: {tested} of {tested}",
        "Grad-CAM of each model: 2 of 2",
    } <= set(map(str, begun))
