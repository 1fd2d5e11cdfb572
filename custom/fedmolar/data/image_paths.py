"""The files that a manifest's image column names."""

from __future__ import annotations

import os
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import islice
from pathlib import Path

import pandas as pd

from fedmolar.data.cases import Manifest
from fedmolar.data.file_names import plain_stem
from fedmolar.data.tables.reading import InputTable, map_texts, plain_integer

_FOLDERS_SEARCHED = 200


def image_paths(table: InputTable, errors: list[str]) -> pd.Series:
    """Each row's absolute path. A name may lack its suffix or leading zeros, or differ in case, if one file fits it."""
    folder = (table.path if table.path.is_dir() else table.path.parent).resolve()
    typed, listing = table.cells["image"], cache(_files_by_key)
    paths = map_texts(typed, lambda text: _absolute(text, folder))
    absent = [Path(text) for text in paths.unique() if text and not os.path.isfile(text)]  # noqa: PTH113 (never raises)
    fitting = {str(path): _fitting_files(path.name, listing(path.parent)) for path in absent}
    if unclear := [path for path, files in fitting.items() if len(files) > 1]:
        rows = paths.index[paths.isin(unclear)]
        names = " or ".join(file.name for file in fitting[unclear[0]])
        errors.append(f"{table.where(rows)}: {typed[rows[0]]} could be {names}. Write the file's whole name.")
    found = {path: str(files[0]) for path, files in fitting.items() if len(files) == 1}
    if found:
        rows = paths.index[paths.isin(list(found))]
        table.notes.append(
            f"{table.path.name}: {len(rows):,} of the images were found under a fuller or slightly different name, "
            f"as {typed[rows[0]]} under {Path(found[paths[rows[0]]]).name}."
        )
    found |= dict.fromkeys(unclear, "")
    return map_texts(paths, lambda path: found.get(path, path))


def wrong_folder(manifest: Manifest) -> str | None:
    """The one error for a manifest of which no image is where it says."""
    images = manifest.cases["image"][manifest.cases["image"] != ""]
    if len(images) < 2 or any(map(os.path.lexists, images)):
        return None
    first, source = Path(images.iloc[0]), manifest.origins[images.index[0]][0]
    advice = "Paths are relative to the manifest's own folder."
    if (elsewhere := _find_below(source.parent.resolve(), first.name)) is not None:
        advice += f" There is a file of that name in {elsewhere}."
    return (
        f"{manifest.where(images.index)}: none of the {len(images):,} images was found, as at {first}: "
        f"there is no such file. {advice}"
    )


def _absolute(text: str, folder: Path) -> str:
    if not text:
        return ""
    path = Path(folder, os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 (Path's raises for "~x.png")
    return str(path.parent.resolve() / path.name if ".." in path.parts else path)


def _folded(name: str) -> str:
    """Windows and macOS take names as equal that differ in case, or in how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def _key(name: str) -> str:
    return plain_integer(_folded(plain_stem(name))).lstrip("0")


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except (OSError, ValueError):  # The check of the images names the cause.
        return []


def _files_by_key(folder: Path) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for entry in _entries(folder):
        if os.path.isfile(entry):  # noqa: PTH113
            files[_key(entry.name)].append(entry)
    return files


def _fitting_files(name: str, files: dict[str, list[Path]]) -> list[Path]:
    """A name with a suffix never fits a file with another, which may be a mask."""
    alike = files.get(_key(name), [])
    if plain_stem(name) != name:
        return [file for file in alike if _folded(file.name) == _folded(name)]
    return [file for file in alike if plain_stem(file.name) == plain_integer(name)] or alike


def _find_below(top: Path, name: str) -> Path | None:
    """The first of the folders near the manifest that holds a file of this name."""
    for folder, _, _ in islice(os.walk(top), _FOLDERS_SEARCHED):
        if _fitting_files(name, _files_by_key(Path(folder))):
            return Path(folder)
    return None
