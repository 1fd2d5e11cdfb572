"""Annotation files and images anywhere under a folder, paired up."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fedmolar.data.images.reading import IMAGE_SUFFIXES, as_text, find_files, is_image
from fedmolar.data.limits import MAX_ANNOTATION_BYTES
from fedmolar.data.tables.reading import identifier
from fedmolar.errors import InputError
from fedmolar.radiographs.annotations import Annotation
from fedmolar.radiographs.formats import coco, dentex, labelme, supervisely, tufts

FORMATS = {"labelme": labelme, "dentex": dentex, "supervisely": supervisely, "tufts": tufts, "coco": coco}


class Finding(NamedTuple):
    """Something skipped, or worth a look. Like causes have the same `reason`, so that they can be counted."""

    file: str
    reason: str
    tooth: int | str = ""
    detail: str = ""


@dataclass(frozen=True)
class Radiograph:
    name: str  # The file's stem or, where two share that, its path below the folder.
    path: Path
    annotations: list[Annotation]


def find_radiographs(folder: Path, format_name: str) -> tuple[list[Radiograph], list[Finding]]:
    """Each annotated image, and what was left over."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds the radiographs and their annotations.")
    found = find_files(folder)
    files = [path for path in found if as_text(path) == str(path)]
    annotations, skipped = _read_annotations(folder, files, format_name)
    skipped += [Finding(as_text(path), "the file's name is not UTF-8") for path in sorted(set(found) - set(files))]
    images = list(filter(is_image, files))
    paired, unpaired = _pair(annotations, images, folder, FORMATS[format_name].IMAGE_FOLDER)
    skipped += unpaired + [
        Finding(str(path), "no annotation names this image") for path in images if path not in paired
    ]
    paths = sorted(paired)
    return [
        Radiograph(name, path, paired[path]) for name, path in zip(_names(paths, folder), paths, strict=True)
    ], skipped


def name_parts(name: str) -> tuple[str, ...]:
    """A file's name or path as it is matched: its folders and stem, in any case and with any image suffix."""
    *folders, last = identifier(name).casefold().replace("\\", "/").split("/")
    return *(part for part in folders if part not in ("", ".", "..")), _stem(last)


def _stem(name: str) -> str:
    """Only an image suffix goes: a DICOM file's name may be digits and dots."""
    return Path(name).stem if Path(name).suffix.lower() in IMAGE_SUFFIXES else name


def _read_annotations(folder: Path, files: list[Path], format_name: str) -> tuple[list[Annotation], list[Finding]]:
    reader, annotations, skipped = FORMATS[format_name], [], []
    other_formats = set()
    for path in (path for path in files if path.suffix.lower() == ".json" and path.is_file()):
        try:
            document = _load(path)
            if reader.matches(document):
                annotations += reader.read(path, document)
            else:
                other_formats |= {name for name, other in FORMATS.items() if other.matches(document)}
                skipped.append(Finding(str(path), f"not {format_name} annotations"))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            skipped.append(Finding(str(path), "unreadable annotation file", detail=cause))
    if not annotations:
        hints = [f" Some of its files fit --format {name}." for name in sorted(other_formats)]
        hints += [f" Cannot read {finding.file}: {finding.detail}." for finding in skipped if finding.detail][:3]
        raise InputError(f"No JSON file under {folder} holds {format_name} annotations.{''.join(hints)}")
    return annotations, skipped


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise ValueError(f"it is past the limit of {MAX_ANNOTATION_BYTES:,} bytes")
    return json.loads(path.read_text(encoding="utf-8-sig"))


def _pair(
    annotations: list[Annotation], images: list[Path], folder: Path, image_folder: str
) -> tuple[dict[Path, list[Annotation]], list[Finding]]:
    by_stem, claims, skipped = defaultdict(list), defaultdict(list), []
    for path in images:
        # Datasets ship masks under their radiographs' names.
        if not any("mask" in part.lower() for part in path.relative_to(folder).parts[:-1]):
            by_stem[name_parts(path.name)[-1]].append(path)
    for annotation in annotations:
        name = next((name for name in annotation.image_names if name_parts(name)[-1] in by_stem), None)
        if name is None:
            skipped.append(_without_image(annotation))
            continue
        fits = {path: _fit(path, annotation.source, name, image_folder) for path in by_stem[name_parts(name)[-1]]}
        best, *rivals = (path for path, fit in fits.items() if fit == max(fits.values()))
        if rivals:
            skipped.append(Finding(str(annotation.source), "several images fit", detail=f"{best} and {rivals[0]}"))
        else:
            claims[best].append(((name == annotation.image_names[0], *fits[best][:-1]), annotation))
    paired = {}
    for path, rivals_for_image in claims.items():
        # Subsets reuse file names, so an annotation whose own image is missing must not take another's.
        strongest = max(strength for strength, _ in rivals_for_image)
        paired[path] = [annotation for strength, annotation in rivals_for_image if strength == strongest]
        skipped += [_without_image(annotation) for strength, annotation in rivals_for_image if strength != strongest]
    return paired, skipped


def _fit(image: Path, source: Path, name: str, image_folder: str) -> tuple[int, ...]:
    """Higher for an image where the format puts it, near the annotation file, and with more of the name given."""
    shared = Path(os.path.commonpath([image.parent.absolute(), source.parent.absolute()]))
    usual_place = image.parent.name.lower().startswith(image_folder) and image.parent.parent.absolute() == shared
    # Folders such as images/train and labels/train, or train.json, mark a subset from either side.
    hints = {*name_parts(name)[:-1], *name_parts(str(source.with_suffix("")))}
    hinted = len(hints & set(name_parts(str(image))[:-1]))
    same_suffix = image.suffix.lower() == Path(name).suffix.lower()
    return usual_place or image.parent == source.parent, len(shared.parts), hinted, same_suffix


def _without_image(annotation: Annotation) -> Finding:
    return Finding(str(annotation.source), "the annotated image was not found", detail=annotation.image_names[0])


def _names(paths: list[Path], folder: Path) -> list[str]:
    names = [_stem(path.name) for path in paths]
    below = [path.relative_to(folder) for path in paths]
    for longer in ([path.with_name(_stem(path.name)) for path in below], below):
        counts = Counter(map(str.casefold, names))
        names = [
            name if counts[name.casefold()] == 1 else path.as_posix() for name, path in zip(names, longer, strict=True)
        ]
    return names
