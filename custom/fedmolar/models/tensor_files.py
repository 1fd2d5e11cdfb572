"""Tensors and a JSON record in one safetensors file, so that both are replaced in one step and share a checksum."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from fedmolar.errors import InputError
from fedmolar_analysis.files import atomic

Arrays = dict[str, np.ndarray]
_RECORD, _CHECKSUM = "fedmolar", "fedmolar_crc32"
_LENGTH_BYTES = 8  # A safetensors file begins with the length of its JSON header, padded to a multiple of this.
_TYPES = {np.dtype(bool): "BOOL"} | {
    np.dtype(code): f"{code[0].upper()}{8 * int(code[1])}"
    for code in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
}


class DamagedFile(InputError):
    """A file that was cut short, or whose content no longer matches its checksum."""


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], record: Any = None) -> None:
    """Write `arrays` and a JSON `record` to `path`, the same bytes for the same content. A full disk is an OSError."""
    given = {name: np.asarray(arrays[name]) for name in sorted(arrays)}  # A strategy's state may hold plain numbers.
    plain = {name: np.asarray(array, array.dtype.newbyteorder("<"), "C") for name, array in given.items()}
    text, end = json.dumps(record), 0
    # safetensors' own writers copy every array twice or ignore the umask, and order the metadata at random.
    header: dict[str, object] = {"__metadata__": {_RECORD: text, _CHECKSUM: _checksum(text, plain)}}
    aligned = dict(sorted(plain.items(), key=lambda entry: -entry[1].itemsize))
    for name, array in aligned.items():
        start, end = end, end + array.nbytes
        header[name] = {"dtype": _TYPES[array.dtype], "shape": array.shape, "data_offsets": [start, end]}
    encoded = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    encoded += b" " * (-len(encoded) % _LENGTH_BYTES)
    try:
        with atomic(path) as partial, partial.open("wb") as file:
            file.writelines([len(encoded).to_bytes(_LENGTH_BYTES, "little"), encoded, *map(_bytes, aligned.values())])
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def load_arrays(path: Path) -> Arrays:
    """Return the arrays in the file at `path`. Raises DamagedFile unless it is whole."""
    with _opened(path) as file:
        arrays, metadata = {name: file.get_tensor(name) for name in sorted(file.keys())}, file.metadata() or {}
    # Other programs' files have no checksum.
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(metadata.get(_RECORD, ""), arrays):
        raise DamagedFile(f"{path} is damaged: its content does not match its checksum.")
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
    arrays, text = load_arrays(path), json.dumps(load_record(path, verify=False))
    renamed = {"/".join(names.get(part, part) for part in key.split("/")): arrays[key] for key in arrays}
    save_arrays(path, renamed, json.loads(re.sub(r"[\w.]+", lambda word: names.get(word[0], word[0]), text)))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except (SafetensorError, json.JSONDecodeError) as error:
        raise DamagedFile(f"{path} is not a whole safetensors file ({error}).") from error


def _checksum(record: str, arrays: Arrays) -> str:
    """Against accidents only: whoever can change the file can change this too. A CRC keeps up with the disk."""
    total = zlib.crc32(record.encode())
    for name, array in arrays.items():
        total = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), total)
        total = zlib.crc32(_bytes(array), total)
    return f"{total:08x}"


def _bytes(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return `arrays` with `prefix/` before each name, so that several state dicts fit in one file or message."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return those `arrays` that `prefixed` put under `prefix`, with their own names."""
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
