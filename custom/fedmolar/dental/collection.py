"""The radiographs anywhere under a folder, annotated or bare."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from fedmolar.data.file_names import plain_stem, source_stem
from fedmolar.data.images.picture import Picture
from fedmolar.data.images.reading import UnreadableImage, as_text, decode_picture, find_files, is_image, read_picture
from fedmolar.dental.annotations import Annotation, Finding, lower_third_molar
from fedmolar.dental.formats import FORMATS, read_annotations
from fedmolar.dental.formats.boxes import read_boxes
from fedmolar.dental.formats.tools import embedded_image
from fedmolar.dental.pairing import before_upload, loose_stem, name_parts, pair
from fedmolar.errors import InputError

_TURNING = re.compile(r"vertical flip|90-degree rotations")


@dataclass(frozen=True)
class Radiograph:
    """One radiograph of a folder, not yet read.

    Attributes:
        name: The file's stem or, where two share that, its path below the folder.
        path: The image, or the annotation file that holds it.
        annotations: All that are for it.
    """

    name: str
    path: Path
    annotations: list[Annotation]

    @property
    def stem(self) -> str:
        """The image's name, without folders and suffix."""
        return _stem(self.path)

    @property
    def original(self) -> str:
        """The name that it shares with its augmented copies. They are one patient, and must not be split apart."""
        source = source_stem(self.stem)
        return self.name if source == plain_stem(self.stem) else source

    @property
    def short_name(self) -> str:
        """For a caption, which a copy's hash would fill."""
        return self.name if self.original == self.name else f"{self.original} ({self.stem.rpartition('.')[2][:6]})"

    @property
    def labels(self) -> set[str]:
        """Those of all its shapes."""
        return {label for annotation in self.annotations for label, _ in annotation.shapes}

    def has_molars(self, numbering: str) -> bool:
        """Return whether any of its labels names a lower third molar in this `numbering`."""
        return any(lower_third_molar(label, numbering) for label in self.labels)

    def read(self) -> Picture:
        """Return its picture, or raise UnreadableImage."""
        if not self.annotations or self.path != self.annotations[0].source:
            return read_picture(self.path)
        try:
            content = embedded_image(self.path)
        except (OSError, ValueError) as error:
            raise UnreadableImage(self.path, "its imageData is not whole base64 text") from error
        return decode_picture(content, self.path)


class NameIndex:
    """`radiographs` by their own names, and by those that they had before or after a tool renamed or copied them."""

    def __init__(self, radiographs: list[Radiograph]) -> None:
        self._found: dict[tuple[str, str], list[Radiograph]] = defaultdict(list)
        for radiograph in radiographs:
            source = source_stem(stem := name_parts(radiograph.stem)[-1])
            annotated_as = [name_parts(annotation.image_names[0])[-1] for annotation in radiograph.annotations[:1]]
            renamed = [("loose", loose_stem(name)) for name in (before_upload(source), *annotated_as) if name != stem]
            for key in {("stem", stem), ("stem", source), ("number", source.lstrip("0")), *renamed}:
                self._found[key].append(radiograph)

    def look_up(self, typed: str) -> list[Radiograph]:
        """Return those that the `typed` name may mean. Spreadsheets drop zeros, so 7 may find 007.png."""
        *folders, stem = name_parts(typed)
        keys = [("stem", stem), ("number", stem.lstrip("0")), ("loose", loose_stem(stem))] if stem else []
        found = next((self._found[key] for key in keys if key in self._found), [])
        found = [one for one in found if set(folders) <= set(name_parts(str(one.path))[:-1])] or found
        return [one for one in found if typed in (one.name, one.original)] or found


def find_radiographs(
    folder: Path, format_name: str | None = None, table: Path | None = None
) -> tuple[list[Radiograph], list[Finding]]:
    """List a folder's images, or only its annotated ones, without reading any pixels.

    Args:
        folder: Holds images and annotation files, at any depth.
        format_name: A key of `FORMATS`. Unset, the images are taken bare.
        table: A boxes table to read in place of those files. It may lie elsewhere, and name images as from `folder`.

    Returns:
        The radiographs, and what was left over.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds the radiographs and any annotations.")
    found = find_files(folder)
    files = [path for path in found if as_text(path) == str(path)]
    skipped = [Finding(as_text(path), "the file's name is not UTF-8") for path in sorted(set(found) - set(files))]
    images = list(filter(is_image, files))
    # Datasets ship masks under their radiographs' names.
    paired: dict[Path, list[Annotation]] = {
        path: [] for path in images if "mask" not in str(path.relative_to(folder).parent).lower()
    }
    if format_name:
        annotations, unread = (read_boxes(table), []) if table else read_annotations(folder, files, format_name)
        if table and not table.resolve().is_relative_to(folder.resolve()):
            annotations = [replace(annotation, source=folder / table.name) for annotation in annotations]
        paired, unpaired = pair(annotations, list(paired), FORMATS[format_name].image_folder)
        skipped += unread + [finding._replace(file=str(table or finding.file)) for finding in unpaired]
        images = sorted(set(images) - {Path(finding.file) for finding in unpaired})
    elif not paired:
        raise InputError(f"{folder} holds no radiographs.")
    reason = "no annotation names this image" if format_name else "it lies in a folder of masks"
    skipped += [Finding(str(path), reason) for path in images if path not in paired]
    return [Radiograph(name, path, paired[path]) for path, name in _names(sorted(paired), folder).items()], skipped


def doubts_about_copies(folder: Path, radiographs: list[Radiograph]) -> list[Finding]:
    """Return what a user should know if a `folder`'s `radiographs` are an export with augmented copies."""
    first = {radiograph.original: str(radiograph.path) for radiograph in reversed(radiographs)}
    doubts = [
        Finding(
            first[original],
            "a radiograph has several copies, which count as one patient",
            detail=f"{count} copies of {original}",
        )
        for original, count in Counter(radiograph.original for radiograph in radiographs).items()
        if count > 1
    ]
    # Roboflow lists its augmentations here, but not which copy got which.
    for notes in sorted([*folder.glob("README.roboflow.txt"), *folder.glob("*/README.roboflow.txt")]):
        if turning := _TURNING.search(notes.read_text(encoding="utf-8", errors="replace")):
            reason = "some copies are not upright, so their crops may miss the canal: export without augmentation"
            doubts.append(Finding(str(notes), reason, detail=turning[0]))
    return doubts


def _stem(path: Path) -> str:
    return plain_stem(path.stem if path.suffix.lower() == ".json" else path.name)


def _names(paths: list[Path], folder: Path) -> dict[Path, str]:
    names = [_stem(path) for path in paths]
    below = [path.relative_to(folder) for path in paths]
    for longer in ([path.with_name(_stem(path)) for path in below], below):
        counts = Counter(map(str.casefold, names))
        names = [
            name if counts[name.casefold()] == 1 else path.as_posix() for name, path in zip(names, longer, strict=True)
        ]
    return dict(zip(paths, names, strict=True))
