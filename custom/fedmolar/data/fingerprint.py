"""Hashes that tell whether data have changed, wherever the files have been moved."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def digest(value: Any) -> str:
    """Return the SHA-256 of `value` as JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_hash(file: str | Path) -> str:
    """Return the SHA-256 of the bytes of `file`."""
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def arrays_hash(arrays: Mapping[str, np.ndarray]) -> str:
    """Return the SHA-256 of the `arrays`' bytes, in the order of their names."""
    checksum = hashlib.sha256()
    for name in sorted(arrays):
        checksum.update(arrays[name].tobytes())
    return checksum.hexdigest()
