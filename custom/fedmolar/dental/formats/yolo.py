"""YOLO: a text file for each image, with a class's index and its shape on each line, and a file of class names."""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from fedmolar.data.tables.cells import to_number
from fedmolar.dental.annotations import Annotation, Finding, Shape
from fedmolar.dental.formats.tools import read_text, unreadable_annotation
from fedmolar.dental.shapes import box_around_flat
from fedmolar.errors import InputError

_NAME_LISTS = re.compile(r"(_?classes|labels|labelmap|class_names)\.txt|.*\.(names|labels)", re.IGNORECASE)
_NOT_ANNOTATIONS = re.compile(r"readme.*|licen[cs]e|requirements|train|val|valid|validation|test", re.IGNORECASE)
_MOST_FRACTION = 1.5  # A shape may reach a little past the image's edge.


class _Classes(NamedTuple):
    names: dict[int, str]
    have_keypoints: bool = False


def read_files(files: list[Path]) -> tuple[list[Annotation], list[Finding]]:
    """Return an annotation for each text file among `files`, and findings on those that gave none."""
    lists = {path: classes for path in files if (classes := _class_names(path))}
    nearest, annotations, skipped = cache(lambda folder: _nearest(folder, lists)), [], []
    for path in files:
        is_other = path.parent.name.lower() != "labels" and _NOT_ANNOTATIONS.fullmatch(path.stem)
        if path.suffix.lower() != ".txt" or path in lists or is_other:
            continue
        try:
            lines = [line.split() for line in read_text(path).splitlines()]
            rows = {number: words for number, words in enumerate(lines, 1) if words and not words[0].startswith("#")}
            if path.parent.name == "labelTxt":  # YOLOv5's four corners in pixels, class name and difficulty.
                shapes = [(" ".join(words[8:-1] or words[8:]), box_around_flat(words[:8])) for words in rows.values()]
                annotations.append(Annotation(path, (path.stem,), shapes))
            elif any(lines) and not any(words[0][0].isdigit() for words in rows.values()):
                skipped.append(Finding(str(path), "no annotations of this format"))
            else:
                shapes = [_shape(number, words, nearest(path.parent)) for number, words in rows.items()]
                annotations.append(Annotation(path, (path.stem,), shapes, in_fractions=True))
        except InputError:
            raise
        except (OSError, ValueError) as error:
            skipped.append(unreadable_annotation(path, error))
    return annotations, skipped


def _class_names(path: Path) -> _Classes | None:
    """The classes that a file names, as `data.yaml` or as a list such as `classes.txt`. None for any other file."""
    try:
        if _NAME_LISTS.fullmatch(path.name):
            return _Classes(dict(enumerate(line.strip() for line in read_text(path).rstrip().splitlines())))
        if path.suffix.lower() not in (".yaml", ".yml") or not re.search(r"\bnames\b", text := read_text(path)):
            return None
        match document := yaml.load(text, yaml.BaseLoader):  # Makes only text, lists and mappings.
            case {"names": list() | dict() as names}:
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return _Classes({int(index): str(name) for index, name in pairs}, "kpt_shape" in document)
        return None
    except (OSError, ValueError, yaml.YAMLError) as error:
        # Going on could take another dataset's names, and so cut other teeth.
        raise InputError(f"Cannot read the class names in {path}: {' '.join(str(error).split())}.") from error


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


def _shape(line: int, words: list[str], classes: _Classes) -> Shape:
    """A box is its centre and size, and a polygon or oriented box its corners. A confidence or track id may follow."""
    index, *numbers = map(to_number, words[:5] if classes.have_keypoints else words)
    if index not in classes.names:
        raise ValueError(f"line {line}: class {words[0]} is not among the {len(classes.names)} that have names")
    if len(numbers) == 6 and numbers[5] > _MOST_FRACTION and numbers[5].is_integer():
        numbers.pop()  # A box with both, not a triangle.
    if len(numbers) % 2 and len(numbers) > 4 and ((last := numbers.pop()) < 0 or (last > 1 and not last.is_integer())):
        raise ValueError(f"line {line}: its last number is no confidence or id; give an oriented box as four corners")
    if len(numbers) == 4:
        x, y, width, height = numbers
        numbers = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if not all(number <= _MOST_FRACTION for number in numbers):
        raise ValueError(f"line {line}: its coordinates are not fractions of the image, with spaces between them")
    return classes.names[int(index)], box_around_flat(numbers) if len(numbers) >= 4 else None
