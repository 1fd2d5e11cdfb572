"""The annotation formats. Each is a row of `FORMATS`, a function that reads it, and a choice of `--format`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from fedmolar.dental.annotations import Annotation, Finding
from fedmolar.dental.formats import boxes, coco, tools, yolo
from fedmolar.errors import InputError

_Reader = Callable[[list[Path]], tuple[list[Annotation], list[Finding]]]


class Format(NamedTuple):
    """An annotation format.

    Attributes:
        read: From all of a folder's files to their annotations, and findings on the files that gave none.
        numbering: How it numbers teeth, unless the user says otherwise.
        image_folder: How the name of its usual folder of images starts.
    """

    read: _Reader
    numbering: str = "fdi"
    image_folder: str = "images"


def _documents(suffix: str, read: Callable[[Path, Any], list[Annotation]], *signs: str) -> _Reader:
    """A reader of the files with this `suffix` that have all the keys in one of the `signs`. `*/` leads an entry's."""

    def read_files(files: list[Path]) -> tuple[list[Annotation], list[Finding]]:
        annotations, skipped = [], []
        for path in (path for path in files if path.suffix.lower() == suffix):
            try:
                keys = _keys(document := tools.read_document(path))
                if any(keys.issuperset(sign.split()) for sign in signs):
                    annotations += read(path, document)
                else:
                    skipped.append(Finding(str(path), "no annotations of this format"))
            except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, ParseError) as error:
                skipped.append(tools.unreadable_annotation(path, error))
        return annotations, skipped

    return read_files


def _keys(document: Any) -> set[str]:
    if isinstance(document, Element):
        return {document.tag, *(f"*/{child.tag}" for child in document)}
    top, entries = (document, document.values()) if isinstance(document, dict) else ({}, document)
    return {*top, *(f"*/{key}" for entry in entries if isinstance(entry, dict) for key in entry)}


FORMATS = {
    "labelme": Format(_documents(".json", tools.read_labelme, "shapes")),
    "coco": Format(_documents(".json", coco.read_coco, "images annotations categories")),
    "yolo": Format(yolo.read_files),
    "voc": Format(_documents(".xml", tools.read_voc, "annotation"), image_folder="jpegimages"),
    "cvat": Format(_documents(".xml", tools.read_cvat, "annotations */image")),
    "via": Format(_documents(".json", tools.read_via, "*/regions", "_via_img_metadata")),
    "labelstudio": Format(_documents(".json", tools.read_label_studio, "*/data */annotations")),
    "supervisely": Format(_documents(".json", tools.read_supervisely, "objects"), "universal", "img"),
    "dentex": Format(_documents(".json", coco.read_dentex, "images categories_1 categories_2"), image_folder="xrays"),
    "tufts": Format(_documents(".json", tools.read_tufts, "*/Label"), "universal", "radiographs"),
    "boxes": Format(boxes.read_files),
}


def read_annotations(folder: Path, files: list[Path], format_name: str) -> tuple[list[Annotation], list[Finding]]:
    """Return every annotation of a format among the `files` of a `folder`, and the files that gave none.

    Raises:
        InputError: If there is none at all. It names any other format that fits.
    """
    files = [path for path in files if path.is_file()]
    annotations, skipped = FORMATS[format_name].read(files)
    if annotations:
        return annotations, skipped
    advice = [f"Cannot read {finding.file}: {finding.detail}." for finding in skipped if finding.detail][:3]
    for name, other in FORMATS.items():
        with suppress(InputError):
            if any(annotation.shapes for annotation in other.read(files)[0]):
                advice.append(f"Some of its files fit --format {name}.")
    usual = "Unpack any zip file. A boxes table is called boxes.csv. From another tool, export as COCO or YOLO."
    raise InputError(f"No file under {folder} holds {format_name} annotations. {' '.join(advice) or usual}")
