"""YOLO: a text file for each image, with a class's index and its shape on each line, and a file of class names."""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from fedmolar.dental.annotations import Annotation, Finding, Shape
from fedmolar.dental.formats.reading import read_text, unreadable_annotation
from fedmolar.dental.shapes import Box, box_around, box_around_flat
from fedmolar.errors import InputError

_NAME_LISTS = re.compile(r"(_?classes|labels|labelmap|class_names)\.txt|.*\.(names|labels)", re.IGNORECASE)
_NOT_ANNOTATIONS = re.compile(r"readme.*|licen[cs]e|requirements|train|val|valid|validation|test", re.IGNORECASE)
_MOST_FRACTION = 1.5  # A shape may reach a little past the image's edge.


class _Classes(NamedTuple):
    names: dict[int, str]
    have_keypoints: bool = False


def fits(path: Path) -> bool:
    """Return whether the file at `path` names YOLO's classes."""
    return _class_names(path) is not None


def read_files(files: list[Path]) -> tuple[list[Annotation], list[Finding]]:
    """Return an annotation for each text file among `files`, and findings on those that gave none."""
    lists, annotations, skipped = {}, [], []
    for path in files:
        try:
            if classes := _class_names(path):
                lists[path] = classes
        except (OSError, ValueError) as error:
            # Going on could take another dataset's names, and so cut other teeth.
            raise InputError(f"Cannot read the class names in {path}: {error}.") from error
    nearest = cache(lambda folder: _nearest(folder, lists))
    for path in filter(_may_be_annotation, files):
        try:
            lines = [line.split() for line in read_text(path).splitlines()]
            if path.parent.name == "labelTxt":
                annotations.append(Annotation(path, (path.stem,), [_named_corners(words) for words in lines if words]))
            elif any(lines) and not any(words[0][0].isdigit() for words in lines if words):
                skipped.append(Finding(str(path), "not yolo annotations"))
            else:
                shapes = _shapes(lines, nearest(path.parent)) if any(lines) else []
                annotations.append(Annotation(path, (path.stem,), shapes, in_fractions=True))
        except InputError:
            raise
        except (OSError, ValueError) as error:
            skipped.append(unreadable_annotation(path, error))
    return annotations, skipped


def _class_names(path: Path) -> _Classes | None:
    """The classes that a file names, as `data.yaml` or as a list such as `classes.txt`. None for any other file."""
    if _NAME_LISTS.fullmatch(path.name):
        return _Classes(dict(enumerate(line.strip() for line in read_text(path).rstrip().splitlines())))
    if path.suffix.lower() not in (".yaml", ".yml") or not re.search(r"\bnames\b", text := read_text(path)):
        return None
    try:
        document = yaml.load(text, yaml.BaseLoader)  # Makes only text, lists and mappings.
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML ({' '.join(str(error).split())})") from error
    names = document.get("names") if isinstance(document, dict) else None
    if not isinstance(names, list | dict):
        return None
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if not all(str(index).isdecimal() and isinstance(name, str) for index, name in pairs):
        raise ValueError("names must be a list, or give a name for each index")
    return _Classes({int(index): name for index, name in pairs}, "kpt_shape" in document)


def _may_be_annotation(path: Path) -> bool:
    if path.suffix.lower() != ".txt" or _NAME_LISTS.fullmatch(path.name):
        return False
    return path.parent.name.lower() == "labels" or not _NOT_ANNOTATIONS.fullmatch(path.stem)


def _nearest(folder: Path, lists: dict[Path, _Classes]) -> _Classes:
    """Datasets under one folder may order their classes differently, so each takes the list that is closest to it."""
    if not lists:
        raise InputError(
            f"The files in {folder} give classes by index, and no data.yaml, classes.txt or obj.names says which tooth "
            "each is. Add one, or name the folder that holds it."
        )

    def closeness(path: Path) -> tuple[int, bool]:
        shared = Path(os.path.commonpath([folder.absolute(), path.parent.absolute()]))
        return len(shared.parts), shared == path.parent.absolute()

    closest = max(map(closeness, lists))
    first, *others = (path for path in lists if closeness(path) == closest)
    for other in others:
        if lists[other].names != lists[first].names:
            raise InputError(f"{first} and {other} name the classes differently. Keep the one that is for {folder}.")
    return _Classes(lists[first].names, any(lists[path].have_keypoints for path in [first, *others]))


def _shapes(lines: list[list[str]], classes: _Classes) -> list[Shape]:
    shapes = []
    for number, words in enumerate(lines, 1):
        try:
            if words and not words[0].startswith("#"):
                shapes.append(_shape(words, classes))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
    return shapes


def _shape(words: list[str], classes: _Classes) -> Shape:
    try:
        index, *numbers = (float(word.replace(",", ".")) for word in words)
    except ValueError as error:
        raise ValueError("it is not a row of numbers with spaces between them") from error
    if index not in classes.names:
        raise ValueError(f"class {words[0]} is not among the {len(classes.names)} that have names")
    box = _box(numbers[:4] if classes.have_keypoints else numbers)
    if box and max(box) > _MOST_FRACTION:
        raise ValueError("its coordinates are not fractions of the image, from 0 to 1")
    return classes.names[int(index)], box


def _box(numbers: list[float]) -> Box | None:
    """A box is its centre and size, and a polygon or oriented box its corners. A confidence or track id may follow."""
    if len(numbers) == 6 and numbers[5] > _MOST_FRACTION and numbers[5].is_integer():
        numbers = numbers[:5]  # A box with both, not a triangle.
    if len(numbers) % 2 and len(numbers) > 4:
        *numbers, last = numbers
        if not (0 <= last <= 1 or (last > 0 and last.is_integer())):
            raise ValueError("its last number is no confidence or track id; give an oriented box as four corners")
    if len(numbers) < 4:
        return None
    if len(numbers) > 4:
        return box_around_flat(numbers)
    x, y, width, height = numbers
    return box_around([(x - width / 2, y - height / 2), (x + width / 2, y + height / 2)])


def _named_corners(words: list[str]) -> Shape:
    """YOLOv5's oriented boxes, in `labelTxt/`: four corners in pixels, the class's name, and a difficulty."""
    return " ".join(words[8:-1] or words[8:]), box_around_flat(words[:8])
