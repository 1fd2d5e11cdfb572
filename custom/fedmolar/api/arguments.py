"""The forms in which Python callers give paths and settings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

from fedmolar.errors import InputError

AnyPath = str | PathLike[str]
Paths = AnyPath | Iterable[AnyPath]
# The settings that say how a manifest is read, which a command may need although a finished run fixes all others.
DATA_READING = ("data.columns", "data.one_image_per_patient", "data.ids_by_site")


def as_path(given: AnyPath) -> Path:
    """Return the path that a caller has `given`, with `~` expanded, since no shell has done that."""
    if not isinstance(given, str | PathLike):
        raise InputError(f"Give the path of a file or folder, not a value of the type {type(given).__name__}.")
    return Path(given).expanduser()


def as_paths(given: Paths) -> list[Path]:
    """Return the one or more paths that a caller has `given`."""
    if hasattr(given, "columns"):  # Going through a DataFrame would give its headings as if they were files.
        raise InputError("Give the path of a file, not a table. Save the table with to_csv first.")
    if isinstance(given, Mapping):  # Such as a run's `models`.
        given = given.values()
    if isinstance(given, str | PathLike) or not isinstance(given, Iterable):
        return [as_path(given)]
    paths = [as_path(each) for each in given]
    if not paths:  # As from a pattern that matched nothing, which must not pass for None.
        raise InputError("The list of files is empty.")
    return paths


def as_manifests(given: Paths | None) -> list[Path]:
    """Return the paths of the manifests that a caller has `given`; none for None."""
    return [] if given is None else as_paths(given)
