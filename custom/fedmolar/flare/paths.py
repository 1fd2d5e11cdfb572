"""Paths that NVFlare can pass to its own processes. It joins their arguments with spaces and splits them again."""

from __future__ import annotations

import math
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
# The simulator puts a Unix socket 32 bytes below its TMPDIR, and a socket's path may have 103 at most.
LONGEST_TMPDIR = 70
_LINK_BYTES = len("/fedmolar-12345678/link")


def is_plain(path: Path | str) -> bool:
    """Return whether `path` survives being split as a command line."""
    try:
        return shlex.split(str(path), comments=True) == [str(path)]
    except ValueError:  # An unmatched quote.
        return False


@contextmanager
def plain_alias(folder: Path, longest: float = math.inf) -> Iterator[Path]:
    """Yield `folder` if its path is plain and has at most `longest` bytes, and otherwise a temporary link to it."""

    def fits(path: Path | str, more: int = 0) -> bool:
        return is_plain(path) and len(os.fsencode(path)) + more <= longest

    if fits(folder):
        yield folder
        return
    candidates = (tempfile.gettempdir(), *_SYSTEM_TEMPORARY_FOLDERS)
    parent = next((path for path in candidates if fits(path, _LINK_BYTES) and os.access(path, os.W_OK)), None)
    if parent is None:
        raise InputError(f"NVFlare cannot work in {folder}. Set TMPDIR to a short path without {AWKWARD_CHARACTERS}.")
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
