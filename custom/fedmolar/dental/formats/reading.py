"""The annotations that a folder's files hold in one format."""

from __future__ import annotations

from pathlib import Path

from fedmolar.dental.annotations import Annotation
from fedmolar.dental.findings import Finding, unreadable_annotation
from fedmolar.dental.formats import boxes, coco, dentex, labelme, supervisely, tufts, yolo
from fedmolar.dental.formats.files import read_json
from fedmolar.errors import InputError

# Each module states its NUMBERING and its usual IMAGE_FOLDER.
_JSON_FORMATS = {"labelme": labelme, "dentex": dentex, "supervisely": supervisely, "tufts": tufts, "coco": coco}
FORMATS = _JSON_FORMATS | {"yolo": yolo, "boxes": boxes}
_HOLDERS = {"yolo": "text file", "boxes": "boxes.csv or boxes.xlsx"}
_READ_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def read_annotations(folder: Path, files: list[Path], format_name: str) -> tuple[list[Annotation], list[Finding]]:
    """Every annotation among `files`, and the files that gave none. Finding none at all is an error."""
    files = [path for path in files if path.is_file()]
    if format_name in _JSON_FORMATS:
        annotations, skipped = _read_json_files(files, format_name)
    else:
        annotations, skipped = FORMATS[format_name].read_files(files)
    if annotations:
        return annotations, skipped
    none = f"No {_HOLDERS.get(format_name, 'JSON file')} under {folder} holds {format_name} annotations."
    faults = {finding.file: f"Cannot read {finding.file}: {finding.detail}." for finding in skipped if finding.detail}
    advice = _advice([path for path in files if str(path) not in faults], format_name)
    raise InputError(" ".join([none, *advice, *list(faults.values())[:3]]))


def _read_json_files(files: list[Path], format_name: str) -> tuple[list[Annotation], list[Finding]]:
    reader, annotations, skipped = _JSON_FORMATS[format_name], [], []
    for path in (path for path in files if path.suffix.lower() == ".json"):
        try:
            document = read_json(path)
            if reader.matches(document):
                annotations += reader.read(path, document)
            else:
                skipped.append(Finding(str(path), f"not {format_name} annotations"))
        except _READ_ERRORS as error:
            skipped.append(unreadable_annotation(path, error))
    return annotations, skipped


def _advice(files: list[Path], tried: str) -> list[str]:
    fitting = {name for path in files for name in _formats_of(path)}
    suffixes = {path.suffix.lower() for path in files}
    if fitting:
        return [f"Some of its files fit --format {name}." for name in sorted(fitting - {tried})]
    if ".zip" in suffixes:
        return ["Unpack its zip file first."]
    if suffixes & {".xml", ".json"}:
        return ["If its files come from CVAT, Label Studio or Roboflow, export them again as COCO or YOLO."]
    return []


def _formats_of(path: Path) -> list[str]:
    if boxes.is_table(path):
        return ["boxes"]
    try:
        if path.suffix.lower() != ".json":
            return ["yolo"] if yolo.class_names(path) else []
        document = read_json(path)
    except _READ_ERRORS:
        return []
    return [name for name, reader in _JSON_FORMATS.items() if reader.matches(document)]
