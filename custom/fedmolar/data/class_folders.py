"""A folder with one subfolder a class, read as if it were a manifest."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from fedmolar.data.images.reading import find_files, is_image
from fedmolar.data.limits import MAX_MANIFEST_ROWS
from fedmolar.data.tables.groups import split_of
from fedmolar.data.tables.labels import is_label
from fedmolar.data.tables.reading import InputTable, name_rows
from fedmolar.errors import InputError

_LISTED_FOLDERS = 10


def read_class_folders(folder: Path, classes: tuple[str, str] | None) -> InputTable:
    """Images lie in CLASS/. Above that there may be a folder for the split, one for the site, or both."""
    for name in ("manifest.csv", "manifest.xlsx"):
        if (folder / name).is_file():
            raise InputError(f"{folder} is a folder with a manifest in it. Name that file: {folder / name}")
    images = [path.relative_to(folder) for path in find_files(folder) if is_image(path)]
    if len(images) > MAX_MANIFEST_ROWS:
        raise InputError(f"{folder} holds more images than the limit of {MAX_MANIFEST_ROWS:,}.")
    names = pd.Series([image.as_posix() for image in images], dtype=object)
    levels = pd.DataFrame([dict(enumerate(image.parent.parts)) for image in images], names, dtype=object).fillna("")
    depth = _class_depth(folder, levels, classes)
    if (outside := levels.index[levels[depth] == ""]).size:
        raise InputError(f"{folder}, {name_rows(outside)}: in no class's folder. Move each into one, or away.")
    roles = {"label": depth} | _roles_above(folder, levels, depth)
    cells = pd.DataFrame({"image": names.set_axis(levels.index)} | {role: levels[at] for role, at in roles.items()})
    table = InputTable(folder, cells, {name: name for name in cells})
    for role in roles:
        table.notes.append(f"{folder}: each image's {role} is read from the folders {_listed(cells[role])}.")
    if depth + 1 in levels:
        table.warnings.append(
            f"{folder}: the folders within the classes ({_listed(levels[depth + 1])}) are given no meaning. "
            "If they are patients or sites, write a manifest that says so."
        )
    return table


def _class_depth(folder: Path, levels: pd.DataFrame, classes: tuple[str, str] | None) -> int:
    """The level whose folders are named most like labels. Patients' and sites' may be called 1, too."""
    if levels.empty:
        raise InputError(f"{folder} has no subfolders with images. Give it one for each class, or name a manifest.")
    likeness = {}
    for depth in range(len(levels.columns)):
        names = set(levels[depth]) - {""}
        known = sum(is_label(name, classes) for name in names)
        likeness[depth] = (known / len(names), known)
    best = max(likeness, key=likeness.__getitem__)
    if likeness[best][0] < 0.5:
        wanted = " and ".join(classes) if classes else "no-overlap and overlap"
        raise InputError(
            f"{folder} has no subfolders named {wanted}; its images are in {_listed(levels.iloc[:, -1])}. "
            "Name the classes' folders with data.classes=[NEGATIVE,POSITIVE], or name a manifest."
        )
    return best


def _roles_above(folder: Path, levels: pd.DataFrame, class_depth: int) -> dict[str, int]:
    roles: dict[str, int] = {}
    for depth in range(class_depth):
        names = levels[depth].unique()
        if len(names) == 1:
            continue
        role = "split" if any(map(split_of, names)) else "site"
        if roles.setdefault(role, depth) != depth:
            raise InputError(
                f"{folder}: either {_listed(levels[roles[role]])} or {_listed(levels[depth])} could be the {role}s. "
                "Write a manifest that says which."
            )
    return roles


def _listed(level: pd.Series) -> str:
    names = [name for name in level.unique() if name]
    return ", ".join(names[:_LISTED_FOLDERS]) + (", ..." if len(names) > _LISTED_FOLDERS else "")
