"""Paths that NVFlare can pass to its own processes. It joins their arguments with spaces and splits them again."""

from __future__ import annotations

import math
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedmolar.errors import InputError

# The simulator puts a Unix socket 32 bytes below its TMPDIR, and a socket's path may have 103 at most.
LONGEST_TMPDIR = 70
_LINK_BYTES = len("/fedmolar-12345678/link")


@contextmanager
def plain_alias(folder: Path, longest: float = math.inf) -> Iterator[Path]:
    """Yield `folder` if its path is plain and has at most `longest` bytes, and otherwise a temporary link to it."""

    def fits(path: Path | str, more: int = 0) -> bool:
        return not re.search(r"""[\s'"#\\]""", str(path)) and len(os.fsencode(path)) + more <= longest

    if fits(folder):
        yield folder
        return
    candidates = (tempfile.gettempdir(), "/tmp", "/var/tmp")
    parent = next((path for path in candidates if fits(path, _LINK_BYTES) and os.access(path, os.W_OK)), None)
    if parent is None:
        raise InputError(
            f"NVFlare cannot work in {folder}. Set TMPDIR to a short path without a space, quote, # or \\."
        )
    with tempfile.TemporaryDirectory(prefix="fedmolar-", dir=parent) as links:
        (link := Path(links, "link")).symlink_to(folder, target_is_directory=True)
        yield link


@contextmanager
def plain_python() -> Iterator[Path]:
    """This interpreter, under a path by which NVFlare can start it again and find its own files."""
    python = Path(sys.executable)
    environment = Path(sys.prefix) if python.is_relative_to(sys.prefix) else python.parent
    with plain_alias(environment) as alias:
        yield alias / python.relative_to(environment)
