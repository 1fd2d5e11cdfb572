"""Tensors and a JSON record in one safetensors file, so that both are replaced in one step."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from fedmolar_analysis.files import atomic

Arrays = dict[str, np.ndarray]
_RECORD = "fedmolar"


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], record: Any = None) -> None:
    with atomic(path) as partial:
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        save_file(contiguous, partial, metadata={_RECORD: json.dumps(record)})


def load_arrays(path: Path) -> Arrays:
    with safe_open(path, framework="numpy") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)


def load_record(path: Path) -> Any:
    with safe_open(path, framework="numpy") as file:
        return json.loads((file.metadata() or {}).get(_RECORD, "null"))


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Put several state dicts in one file or message by giving each a prefix."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The inverse of `prefixed`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
