"""A real site's own folder, and the values that it fixes there so that no later job can change them."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from fedmolar.errors import InputError
from fedmolar.runs.upgrade import is_released_site_folder
from fedmolar_analysis.files import read_json, write_json
from fedmolar_analysis.folders import mark, marked_as, refuse_taken

_Value = TypeVar("_Value")


def claim_site_folder(folder: Path) -> None:
    """Make `folder` the site's, and readable by its owner only. Raise InputError if it holds anything else.

    It takes no lock, since several jobs of one site may run at once, each in a study's folder of its own.
    """
    if not (folder.is_dir() and not marked_as(folder) and is_released_site_folder(folder)):
        refuse_taken(folder, unless="site")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        if marked_as(folder) != "site":
            mark(folder, "site")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def pinned(path: Path, value: _Value) -> _Value:
    """Return the JSON value that is kept at `path`. If there is none yet, it is `value` from now on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # Two jobs may run at once.
        if not path.exists():
            write_json(path, value)
    return read_json(path)
