"""The cases to label, from a manifest of crops or a folder of radiographs. Reading them stores their pictures."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fedmolar.data.file_names import source_stem
from fedmolar.data.image_paths import image_paths
from fedmolar.data.images.reading import UnreadableImage, as_text, decode_picture, find_files, is_image, read_content
from fedmolar.data.tables.patients import read_patients
from fedmolar.data.tables.reading import read_table
from fedmolar.dental.annotations import Annotation
from fedmolar.dental.collection import Radiograph
from fedmolar.dental.findings import Finding, summarise
from fedmolar.dental.formats import boxes as boxes_format
from fedmolar.dental.labelling.key import Boxes, Case, Key
from fedmolar.dental.labelling.pictures import store_crop, store_radiograph
from fedmolar.dental.labelling.placing import Radiographs
from fedmolar.dental.molars import find_molars, tooth_at
from fedmolar.dental.pairing import pair
from fedmolar.errors import InputError
from fedmolar.phases import counted

MAX_CASES = 100_000
_WRITTEN_BY_MERGE = ["image", "label", "subclass", "labelled_by", "decided_by"]


@dataclass
class Source:
    key: Key  # With its cases, and no packs yet.
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_crops(manifest: Path, radiographs: Path | None, classes: tuple[str, str] | None, out: Path) -> Source:
    table = read_table(manifest, ("image",), MAX_CASES, guessed=("image",))
    cells, errors = table.cells, list[str]()
    paths = image_paths(table, errors)
    if (empty := cells.index[cells["image"] == ""]).size:
        errors.append(f"{table.where(empty)}: image is empty. Fill it in, or remove the row.")
    elif (twice := paths.index[paths.duplicated() & (paths != "")]).size:
        errors.append(f"{table.where(twice)}: the image is in an earlier row too. Keep one.")
    if radiographs and "radiograph" not in cells:
        errors.append(f"{manifest} has no column named radiograph, which --radiographs needs. `crop` writes one.")
    if errors:
        raise InputError("\n".join(errors))
    patients = read_patients(table, cells["image"], "so each counts as a patient of its own")
    source = Source(Key(task="classes", classes=classes, source=relative(manifest, out), cases=[]))
    source.notes = [*table.notes, *table.warnings]
    if "label" in cells and cells["label"].ne("").any():
        source.notes.append(f"The labels that {manifest.name} already has are neither shown nor merged.")
    if "radiograph" in cells and not radiographs:
        source.notes.append("Raters will see the crops alone. --radiographs FOLDER also shows where each one lies.")
    wholes = Radiographs(radiographs) if radiographs else None
    rows = cells.drop(columns=_WRITTEN_BY_MERGE, errors="ignore").to_dict("index")
    for row, others in counted("Preparing crops", rows.items()):
        path, name = Path(paths[row]), cells.at[row, "image"]
        if (crop := _add_case(source, path, out, name, patients[row] or name, others)) is None:
            continue
        place = wholes.place_of(crop, others["radiograph"]) if wholes else None
        if wholes and not place:
            reason = "shown alone: no radiograph of its name holds this crop"
            source.findings.append(Finding(name, reason, detail=f"radiograph {others['radiograph']}"))
        source.key.placed |= place is not None
        store_crop(out, len(source.key.cases) - 1, crop, place)
    _refuse_nothing(source, manifest)
    if radiographs and not source.key.placed:
        raise InputError(f"No crop of {manifest} is in a radiograph under {radiographs}. Name the folder that was cut.")
    return source


def read_radiographs(folder: Path, to_correct: Path | None, out: Path) -> Source:
    source = Source(Key(task="boxes", source=relative(folder, out), cases=[]))
    images = list(_radiograph_files(folder, source.findings))
    if len(images) > MAX_CASES:
        raise InputError(f"{folder} holds {len(images):,} images, and the limit is {MAX_CASES:,}.")
    marked = _read_boxes(to_correct, folder, images, source.findings) if to_correct else {}
    for path in counted("Preparing radiographs", images):
        name = path.relative_to(folder)
        patient = name.with_name(source_stem(name.name)).as_posix()
        if (radiograph := _add_case(source, path, out, name.as_posix(), patient, {})) is None:
            continue
        case = source.key.cases[-1]
        case.start = _start(Radiograph(case.name, path, marked.get(path, [])), *case.size, source.findings)
        store_radiograph(out, len(source.key.cases) - 1, radiograph)
    _refuse_nothing(source, folder)
    return source


def relative(path: Path, folder: Path) -> str:
    """A path from a folder, which still holds when both are moved together."""
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()


def _add_case(source: Source, path: Path, out: Path, name: str, patient: str, cells: dict) -> np.ndarray | None:
    try:
        content = read_content(path)
        pixels = decode_picture(content, path).pixels
    except UnreadableImage as error:
        source.findings.append(Finding(str(path), "left out: unreadable image", detail=error.reason))
        return None
    sha256, size = hashlib.sha256(content).hexdigest(), (pixels.shape[1], pixels.shape[0])
    case = Case(name=name, path=relative(path, out), sha256=sha256, patient=patient, size=size, cells=cells)
    source.key.cases.append(case)
    return pixels


def _radiograph_files(folder: Path, findings: list[Finding]) -> Iterable[Path]:
    """Those that `crop` will find afterwards."""
    for path in filter(is_image, find_files(folder)):
        if as_text(path) != str(path):
            findings.append(Finding(as_text(path), "left out: the file's name is not UTF-8"))
        elif "mask" in str(path.relative_to(folder).parent).lower():
            findings.append(Finding(str(path), "left out: in a folder of masks"))
        else:
            yield path


def _read_boxes(table: Path, folder: Path, images: list[Path], findings: list[Finding]) -> dict[Path, list[Annotation]]:
    if not boxes_format.is_table(table):
        raise InputError(f"--correct takes a table named boxes.csv or boxes.xlsx, not {table.name}.")
    annotations, _ = boxes_format.read_files([table])
    if not table.resolve().is_relative_to(folder.resolve()):
        # A table from `crop --locator` or a merge lies elsewhere, but names the images as from their own folder.
        annotations = [replace(annotation, source=folder / table.name) for annotation in annotations]
    marked, unpaired = pair(annotations, images, boxes_format.IMAGE_FOLDER)
    if images and not marked:
        raise InputError(f"{table} names none of the radiographs, such as {images[0].name}.")
    findings += [finding._replace(file=str(table)) for finding in unpaired]
    return marked


def _start(radiograph: Radiograph, width: int, height: int, findings: list[Finding]) -> Boxes:
    """The page numbers a box by its side, whatever the table called it."""
    molars = find_molars(radiograph, boxes_format.NUMBERING, width, height)
    findings += molars.skipped
    return {tooth_at(box, width): box.scaled(1 / width, 1 / height) for box in molars.boxes.values()}


def _refuse_nothing(source: Source, where: Path) -> None:
    if not source.key.cases:
        raise InputError("\n".join([f"{where} has no image that can be read.", *summarise(source.findings)]))
