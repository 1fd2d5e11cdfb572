"""The one rule for output folders: a folder is ours only if we marked it, and one command holds it at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fedmolar_analysis.errors import InputError

_MARK, _LOCK = ".fedmolar", ".fedmolar.lock"


def marked_as(folder: Path) -> str | None:
    """Return the kind of output that `folder` is marked to hold, such as `run`, or None if it is not ours."""
    mark = folder / _MARK
    return mark.read_text(encoding="utf-8").strip() if mark.is_file() else None


def mark(folder: Path, kind: str) -> None:
    """Record that `folder` holds our output of this `kind`, so that later commands may change and delete in it."""
    (folder / _MARK).write_text(f"{kind}\n", encoding="utf-8")


def refuse_taken(folder: Path, *, unless: str | None = None) -> None:
    """Raise InputError if `folder` holds anything, `unless` it is marked as that kind.

    It touches nothing, so a command can call it before its slow checks.
    """
    if not folder.exists() or (unless and marked_as(folder) == unless):
        return
    if not folder.is_dir() or any(entry.name not in (_MARK, _LOCK) for entry in folder.iterdir()):
        raise InputError(f"{folder} already holds other files. Choose a new or empty folder.")


def refuse_taken_file(path: Path, suffix: str | None, force: bool) -> None:
    """Raise InputError, before any work, for an output file that cannot be written or would replace one unasked.

    Args:
        path: What `--out` names.
        suffix: The one that it must have, if any.
        force: Whether the user has asked to replace a file.
    """
    if path.is_dir() or suffix not in (None, path.suffix.lower()):
        raise InputError(f"--out must name a {f'{suffix} ' if suffix else ''}file, but is {path}.")
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Choose another name, or add --force to replace it.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you may write to.")


@contextmanager
def holding(folder: Path, kind: str, *, reopen: bool = False, private: bool = False) -> Iterator[Path]:
    """Create, mark and lock an output folder while a command writes or deletes in it.

    Args:
        folder: A new or empty folder.
        kind: What it is for, such as `run` or `crops`.
        reopen: Also accept a folder that is already marked as this kind.
        private: Make it readable by its owner only.

    Yields:
        The folder.

    Raises:
        InputError: If the folder holds other files, cannot be made, or is held by another command.
    """
    unless = kind if reopen else None
    refuse_taken(folder, unless=unless)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if private:
            folder.chmod(0o700)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another fedmolar command is writing {folder}. Wait for it to end.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        refuse_taken(folder, unless=unless)  # Another command may have filled it between the check and the lock.
        mark(folder, kind)
        yield folder
    finally:
        lock.release()
