import math
import sys
from dataclasses import dataclass

import pytest

from fedmolar.cli.main import main
from support.figures import leave_undrawn


def pytest_collection_modifyitems(items):
    """Files with real NVFlare runs go first, so that the quick tests can even out the workers at the end."""
    slow = {item.path for item in items if item.get_closest_marker("nvflare")}
    items.sort(key=lambda item: item.path not in slow)


def pytest_addoption(parser):
    parser.addoption("--cpu-as-gpu", action="store_true", help="Run the tests that take the fixture gpu on the CPU.")


@pytest.fixture
def gpu(request):
    return "cpu" if request.config.getoption("--cpu-as-gpu") else "cuda"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not ("gpu" in item.fixturenames and item.config.getoption("--cpu-as-gpu")):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


@pytest.fixture
def undrawn(monkeypatch):
    leave_undrawn(monkeypatch)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a `fedmolar` command in this process, as the console script does."""

    def call(*arguments):
        monkeypatch.setenv("COLUMNS", "200")
        monkeypatch.setattr("fedmolar.progress._QUIET_SECONDS", math.inf)  # Output must not hang on the clock.
        monkeypatch.setattr(sys, "argv", ["fedmolar", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    return call
