"""What a site fixes on its disk when it first meets it in a study, so that no later job can change it."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from fedmolar_analysis.files import read_json, write_json

Value = TypeVar("Value")


def first_seen(path: Path, value: Value) -> Value:
    """The JSON value that is kept at `path`. If there is none yet, it is `value` from now on."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # Two jobs may run at once.
            if not path.exists():
                write_json(path, value)
    return read_json(path)
