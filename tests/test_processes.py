import sys

import pytest

from fedmolar.processes import Supervised


@pytest.mark.parametrize(
    ("code", "ending"),
    [("raise SystemExit(3)", "exited with status 3"), ("import os; os.kill(os.getpid(), 9)", "was ended by SIGKILL")],
)
def test_a_supervised_command_says_how_it_ended(tmp_path, code, ending):
    with Supervised([sys.executable, "-c", code], tmp_path / "log", tmp_path) as command:
        assert command.ending == ending
