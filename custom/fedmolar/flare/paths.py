"""Paths that NVFlare can pass to its own processes. It joins their arguments with spaces and splits them again."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedmolar.errors import InputError

AWKWARD_CHARACTERS = "a space, a quote, # or \\"
_SYSTEM_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")


def is_plain(path: Path | str) -> bool:
    try:
        return shlex.split(str(path), comments=True) == [str(path)]
    except ValueError:  # An unmatched quote.
        return False


@contextmanager
def plain_alias(folder: Path) -> Iterator[Path]:
    """The folder itself if NVFlare can take its path, and otherwise a temporary link to it."""
    if is_plain(folder):
        yield folder
        return
    candidates = (tempfile.gettempdir(), *_SYSTEM_TEMPORARY_FOLDERS)
    parent = next((path for path in candidates if is_plain(path) and os.access(path, os.W_OK)), None)
    if parent is None:
        raise InputError(f"NVFlare cannot work in {folder}. Set TMPDIR to a path without {AWKWARD_CHARACTERS}.")
    with tempfile.TemporaryDirectory(prefix="fedmolar-", dir=parent) as links:
        link = Path(links) / "link"
        link.symlink_to(folder, target_is_directory=True)
        yield link


@contextmanager
def plain_python() -> Iterator[Path]:
    """This interpreter, under a path by which NVFlare can start it again and find its own files."""
    python = Path(sys.executable)
    environment = Path(sys.prefix) if python.is_relative_to(sys.prefix) else python.parent
    with plain_alias(environment) as alias:
        yield alias / python.relative_to(environment)
