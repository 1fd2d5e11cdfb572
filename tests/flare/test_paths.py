import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fedmolar.flare.paths import plain_alias, plain_python


@pytest.mark.parametrize("name", ["my files", "o'brien", "study#2", "back\\slash", 'a"b"', "tab\there"])
def test_an_alias_survives_nvflares_splitting_and_leaves_the_folder_as_it_was(tmp_path, monkeypatch, name):
    folder = tmp_path / name
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with plain_alias(folder) as alias:
        _, received = shlex.split(f"-o {alias}", True)
        (Path(received) / "result").touch()
    assert not alias.parent.exists()
    assert [path.name for path in folder.iterdir()] == ["result"]


def test_a_plain_folder_is_its_own_alias(tmp_path):
    with plain_alias(tmp_path / "Århus") as alias:
        assert alias == tmp_path / "Århus"


def test_an_environment_in_a_folder_with_a_space_starts_under_a_plain_path(tmp_path, monkeypatch):
    environment = tmp_path / "my projects"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    monkeypatch.setattr(sys, "prefix", str(environment))
    monkeypatch.setattr(sys, "executable", str(environment / "bin" / "python"))
    with plain_python() as python:
        paths = subprocess.check_output([python, "-c", "import sys; print(sys.executable, sys.prefix)"], text=True)
        _, prefix = shlex.split(paths)
        assert Path(prefix).samefile(environment)
