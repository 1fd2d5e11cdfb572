import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedmolar import progress
from fedmolar.progress import counted, phase, say, showing, warn
from support.commands import wait_until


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
    with showing(), phase("Outer [bold]"):
        for done, _ in enumerate(counted("Inner", "ab")):
            shown.wait_for(f"Inner: {done} of 2")
        shown.wait_for("Outer [bold]")
    assert not other.getvalue()


def test_a_log_gets_a_line_for_each_step_and_signs_of_life_between_them(monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := Screen())
    monkeypatch.setattr(sys, "stderr", err := Screen())
    with showing(), phase("Training"):
        say("round 1", done=0.25)
        warn("a [bold] doubt")
        err.wait_for("Training (")
    assert out.getvalue() == "[ 25%] round 1\nWarning: a [bold] doubt\n"


def test_a_terminal_gets_a_step_on_its_bar(monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := Screen(is_terminal=True))
    with showing(), phase("Training"):
        say("round 1", done=0.25)
        out.wait_for("25%")
    assert "round 1" in out.getvalue() and "[ 25%]" not in out.getvalue()


def test_only_the_thread_that_wants_it_is_shown(capsys):
    with showing(), ThreadPoolExecutor(1) as pool:
        pool.submit(say, "another thread's").result()
        with showing(False):
            warn("unwanted")
        say("wanted")
    assert capsys.readouterr().out == "wanted\n"
