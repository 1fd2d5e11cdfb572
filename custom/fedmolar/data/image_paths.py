"""The files that a manifest's image column names."""

from __future__ import annotations

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import islice
from pathlib import Path

import pandas as pd

from fedmolar.data.file_names import plain_stem
from fedmolar.data.tables.cells import map_texts, plain_integer
from fedmolar.data.tables.table import InputTable

_FOLDERS_SEARCHED = 200
_Listing = Callable[[Path], dict[str, list[Path]]]


def image_paths(table: InputTable, column: str = "image") -> pd.Series:
    """Return the absolute path in each row's `column` of `table`, or "" where a problem has been flagged.

    A name may lack its suffix or leading zeros, or differ in case or in how accents are stored, if one file fits it.
    """
    folder = (table.path if table.path.is_dir() else table.path.parent).resolve()
    typed, listing = table.cells[column], cache(_entries_by_key)
    table.flag(typed[typed == ""], f"{column} is empty. Fill it in, or remove the row.")
    paths = map_texts(typed, lambda text: _absolute(text, folder))
    absent = [text for text in paths.unique() if text and not os.path.isfile(text)]  # noqa: PTH113 (never raises)
    fitting = {path: _fitting(Path(path), listing) for path in absent}
    if unclear := [path for path, files in fitting.items() if len(files) > 1]:
        names = " or ".join(file.name for file in fitting[unclear[0]])
        table.flag(typed[paths.isin(unclear)], f"{{}} could be {names}. Write the file's whole name.")
    if found := {path: str(files[0]) for path, files in fitting.items() if len(files) == 1}:
        table.notes.append(f"{len(found):,} of the images were found under a fuller or slightly different name.")
    found |= dict.fromkeys(unclear, "")
    return map_texts(paths, lambda path: found.get(path, path))


def folder_with(name: str, top: Path) -> Path | None:
    """Return the first of the folders in and near `top` that holds a file of this `name`."""
    folders = (Path(folder) for folder, _, _ in islice(os.walk(top), _FOLDERS_SEARCHED))
    return next((folder for folder in folders if _fitting(folder / name, _entries_by_key)), None)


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


def _entries_by_key(folder: Path) -> dict[str, list[Path]]:
    entries = defaultdict(list)
    for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) and folder.is_dir() else ():  # noqa: PTH208
        entries[_key(name)].append(folder / name)
    return entries


def _folders(folder: Path, listing: _Listing) -> list[Path]:
    if os.path.isdir(folder) or folder == folder.parent:  # noqa: PTH112
        return [folder]
    alike = [each for above in _folders(folder.parent, listing) for each in listing(above).get(_key(folder.name), [])]
    return [each for each in alike if _folded(each.name) == _folded(folder.name)]


def _fitting(path: Path, listing: _Listing) -> list[Path]:
    """A name with a suffix never fits a file with another, which may be a mask."""
    alike = [each for folder in _folders(path.parent, listing) for each in listing(folder).get(_key(path.name), [])]
    files = [each for each in alike if each.is_file()]
    if plain_stem(path.name) != path.name:
        return [file for file in files if _folded(file.name) == _folded(path.name)]
    return [file for file in files if plain_stem(file.name) == plain_integer(path.name)] or files
