"""Tensors and a JSON record in one safetensors file, so that both are replaced in one step and share a checksum."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from fedmolar.errors import InputError
from fedmolar_analysis.files import atomic

Arrays = dict[str, np.ndarray]
_RECORD, _CHECKSUM = "fedmolar", "fedmolar_crc32"
_LENGTH_BYTES = 8  # A safetensors file begins with the length of its JSON header.


class DamagedFile(InputError):
    """A file that was cut short, or whose content no longer matches its checksum."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}."


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], record: Any = None) -> None:
    """Write `arrays` and a JSON `record` to `path`, the same bytes for the same content. A full disk is an OSError."""
    contiguous = {name: np.asarray(arrays[name], order="C") for name in sorted(arrays)}
    text = json.dumps(record)
    with atomic(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode  # safetensors ignores the umask, and makes files for their owner alone.
        try:
            save_file(contiguous, partial, metadata={_RECORD: text, _CHECKSUM: _checksum(text, contiguous)})
        except SafetensorError as error:  # It wraps the system's error, such as a full disk, in words.
            if not (found := re.search(r"os error (\d+)", str(error))):
                raise
            raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
        partial.chmod(usual_mode)
        _sort_metadata(partial)


def load_arrays(path: Path) -> Arrays:
    """Return the arrays in the file at `path`. Raises DamagedFile unless it is whole."""
    with _opened(path) as file:
        arrays, metadata = {name: file.get_tensor(name) for name in sorted(file.keys())}, file.metadata() or {}
    # Other programs' files have no checksum.
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(metadata.get(_RECORD, ""), arrays):
        raise DamagedFile(path, "is damaged: its content does not match its checksum")
    return arrays


def load_record(path: Path, verify: bool = True) -> Any:
    """Return the record in the file at `path`, or None. To `verify` it, which raises DamagedFile, all of it is read."""
    with _opened(path) as file:
        metadata = file.metadata() or {}
        if verify and _CHECKSUM in metadata:
            load_arrays(path)
        return json.loads(metadata.get(_RECORD, "null"))


def rename_tensors(path: Path, names: Mapping[str, str]) -> None:
    """Replace `names` in the file at `path`: in its record, and in keys, also between `prefixed` parts."""
    if names:
        arrays, text = load_arrays(path), json.dumps(load_record(path))
        renamed = {"/".join(names.get(part, part) for part in key.split("/")): arrays[key] for key in arrays}
        save_arrays(path, renamed, json.loads(re.sub(r"[\w.]+", lambda word: names.get(word[0], word[0]), text)))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except (SafetensorError, json.JSONDecodeError) as error:
        raise DamagedFile(path, f"is not a whole safetensors file ({error})") from error


def _checksum(record: str, arrays: Arrays) -> str:
    """Against accidents only: whoever can change the file can change this too. A CRC keeps up with the disk."""
    total = zlib.crc32(record.encode())
    for name, array in arrays.items():
        total = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def _sort_metadata(path: Path) -> None:
    """safetensors writes the metadata's keys in a random order."""
    with path.open("rb+") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        header = json.loads(file.read(length))
        header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
        file.seek(_LENGTH_BYTES)
        file.write(json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode().ljust(length))


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return `arrays` with `prefix/` before each name, so that several state dicts fit in one file or message."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return those `arrays` that `prefixed` put under `prefix`, with their own names."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
