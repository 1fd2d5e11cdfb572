"""The annotations that a folder's files hold in one format.

The module of a JSON or XML format has `matches(document)`, and `read(path, document)`, which returns annotations. Any
other has `fits(path)`, and `read_files(files)`, which returns annotations and findings.
"""

from __future__ import annotations

import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from fedmolar.dental.annotations import Annotation, Finding
from fedmolar.dental.formats import FORMATS
from fedmolar.errors import InputError

_DOCUMENTS = {".json": "JSON file", ".xml": "XML file"}
_READ_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
MAX_ANNOTATION_BYTES = 1024**3


def read_annotations(folder: Path, files: list[Path], format_name: str) -> tuple[list[Annotation], list[Finding]]:
    """Return every annotation of a format among the `files` of a `folder`, and the files that gave none.

    Raises:
        InputError: If there is none at all. It names any other format that fits.
    """
    files, holder = [path for path in files if path.is_file()], FORMATS[format_name].files
    if holder in _DOCUMENTS.values():
        annotations, skipped = _read_documents([path for path in files if _kind(path) == holder], format_name)
    else:
        annotations, skipped = _module(format_name).read_files(files)
    if annotations:
        return annotations, skipped
    faults = {finding.file: f"Cannot read {finding.file}: {finding.detail}." for finding in skipped if finding.detail}
    advice = _advice([path for path in files if str(path) not in faults], format_name)
    none = f"No {holder} under {folder} holds {format_name} annotations."
    raise InputError(" ".join([none, *advice, *list(faults.values())[:3]]))


def read_text(path: Path) -> str:
    """Return the text of the annotation file at `path`, or raise ValueError with the cause."""
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise ValueError(f"it is past the limit of {MAX_ANNOTATION_BYTES:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text") from error


def read_document(path: Path) -> Any:
    """Return the value of the JSON file at `path`, or the root of the XML file, or raise ValueError with the cause."""
    text = read_text(path)
    try:
        if _kind(path) == "JSON file":
            return json.loads(text)
        # Entities can expand without bound or name other files. With NULs, the parser would find them in UTF-16.
        if re.search(r"<!ENTITY|\0", text):
            raise ValueError("it is not plain UTF-8 XML without entities")
        return ElementTree.fromstring(text)
    except (json.JSONDecodeError, ElementTree.ParseError) as error:
        raise ValueError(f"it is not valid {path.suffix[1:].upper()} ({error})") from error


def unreadable_annotation(path: Path, error: Exception) -> Finding:
    """Return the finding that the file at `path` failed with this `error`."""
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return Finding(str(path), "unreadable annotation file", detail=cause)


def _module(format_name: str) -> Any:
    return import_module(f"{__package__}.{format_name}")


def _kind(path: Path) -> str | None:
    return _DOCUMENTS.get(path.suffix.lower())


def _read_documents(files: list[Path], format_name: str) -> tuple[list[Annotation], list[Finding]]:
    reader, annotations, skipped = _module(format_name), [], []
    for path in files:
        try:
            if reader.matches(document := read_document(path)):
                annotations += reader.read(path, document)
            else:
                skipped.append(Finding(str(path), f"not {format_name} annotations"))
        except _READ_ERRORS as error:
            skipped.append(unreadable_annotation(path, error))
    return annotations, skipped


def _advice(files: list[Path], tried: str) -> list[str]:
    if fitting := {name for path in files for name in _formats_of(path)}:
        return [f"Some of its files fit --format {name}." for name in sorted(fitting - {tried})]
    if any(path.suffix.lower() == ".zip" for path in files):
        return ["Unpack its zip file first."]
    return ["If its files come from another tool, export them again as COCO or YOLO."] if any(map(_kind, files)) else []


def _formats_of(path: Path) -> list[str]:
    try:
        if not (kind := _kind(path)):
            others = [name for name, row in FORMATS.items() if row.files not in _DOCUMENTS.values()]
            return [name for name in others if _module(name).fits(path)]
        document = read_document(path)
        return [name for name, row in FORMATS.items() if row.files == kind and _module(name).matches(document)]
    except _READ_ERRORS:
        return []
