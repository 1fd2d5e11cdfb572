"""A folder with one subfolder a class, read as a manifest whose columns are the levels `folder1`, `folder2`, ..."""

from __future__ import annotations

import re
from pathlib import Path, PurePosixPath

import pandas as pd

from fedmolar.data.images.reading import find_files, is_image
from fedmolar.data.tables.cells import split_of
from fedmolar.data.tables.labels import is_label
from fedmolar.data.tables.sheets import MAX_MANIFEST_ROWS
from fedmolar.data.tables.table import InputTable
from fedmolar.errors import InputError
from fedmolar.settings.schema import DataSettings
from fedmolar_analysis.task import Task

_LISTED_FOLDERS = 5
_MASK = re.compile(r"(?i)[ _.-]+(mask|seg|segmentation|gt|labels?|annotation)([ _-]?\d+)?$|^(mask|seg|gt)[ _-]+")


def read_class_folders(folder: Path, task: Task, settings: DataSettings) -> InputTable:
    """Return the table of the images below `folder`, whose subfolders name the classes of the `task`.

    Folders called train and test are the split. What any other level means, `settings.columns` must say.
    """
    for name in ("manifest.csv", "manifest.xlsx"):
        if (folder / name).is_file():
            raise InputError(f"{folder} is a folder with a manifest in it. Name that file: {folder / name}")
    found = [PurePosixPath(path.relative_to(folder)) for path in find_files(folder) if is_image(path)]
    if len(found) > MAX_MANIFEST_ROWS:
        raise InputError(f"{folder} holds more images than the limit of {MAX_MANIFEST_ROWS:,}.")
    images = _without_masks(found)
    names = [str(image) for image in images]
    levels = [{f"folder{depth}": name for depth, name in enumerate(image.parent.parts, 1)} for image in images]
    cells = pd.DataFrame(levels, names, dtype=object).fillna("")
    if cells.empty:
        raise InputError(f"{folder} has no subfolders with images. Give it one for each class, or name a manifest.")
    for name in names:
        top, _, inner = name.partition("/")
        if "/" in inner and inner in cells.index:
            raise InputError(f"{folder / top} holds a copy of {folder}, as of {inner}. Move it away, or name it alone.")
    columns = _roles(folder, cells, task, settings)
    cells = cells[[name for name in cells if name in columns.values()]].assign(image=names)
    table = InputTable(folder, cells, {name: name for name in cells}, columns)
    if len(images) < len(found):
        table.notes.append(f"{len(found) - len(images):,} masks are passed over.")
    labels = table.cells["label"] if table.find("label") else pd.Series("", names)
    table.refuse(labels[labels == ""], "in no class's folder. Move each into one, or away.")
    return table


def _without_masks(images: list[PurePosixPath]) -> list[PurePosixPath]:
    """A mask has its picture's name, and a word such as `mask` in it or as its folder."""
    marked = {
        image
        for image in images
        if _MASK.search(image.stem) or any(_MASK.search(f"_{name.rstrip('s')}") for name in image.parent.parts)
    }
    pictures = {image.stem for image in images if image not in marked}
    return [image for image in images if not (image in marked and _MASK.sub("", image.stem) in pictures)]


def _roles(folder: Path, levels: pd.DataFrame, task: Task, settings: DataSettings) -> dict[str, str]:
    """The level of each role."""
    roles = dict(settings.columns)
    names = {level: set(levels[level]) - {""} for level in levels if level not in roles.values()}
    if "label" not in roles:
        # Patients' and sites' folders may be called 1, too.
        known = {level: sum(is_label(name, task) for name in found) for level, found in names.items()}
        best = max(known, key=lambda level: (known[level] / len(names[level]), known[level]), default=None)
        if best is None or known[best] < len(names[best]) / 2:
            raise InputError(
                f"{folder} has no subfolders named {' and '.join(task.classes)}; its images are in "
                f"{_listed(set(levels.iloc[:, -1]))}. Name the classes' folders with data.classes=[NEGATIVE,POSITIVE]."
            )
        roles["label"] = best
    for level, found in names.items():
        if level == roles["label"] or len(found) == 1:
            continue
        if any(map(split_of, found)) and roles.setdefault("split", level) in (level, ""):
            continue
        # Folders of several images are no patients if nobody has two. Above the classes, they are then the sites.
        no_patients = settings.one_image_per_patient or "patient" in roles
        if no_patients and (level > roles["label"] or roles.setdefault("site", level) in (level, "")):
            continue
        raise InputError(
            f"{folder}: the folders {_listed(found)} could be patients or sites. Say which, with "
            f"--column patient={level} or --column site={level}. If neither, add --column patient= --column site="
        )
    return roles


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names - {""})[:_LISTED_FOLDERS]) + (", ..." if len(names) > _LISTED_FOLDERS else "")
