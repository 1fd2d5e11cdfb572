"""The radiographs anywhere under a folder, annotated or bare."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from fedmolar.data.file_names import plain_stem, source_stem
from fedmolar.data.images.picture import Picture
from fedmolar.data.images.reading import UnreadableImage, as_text, decode_picture, find_files, is_image, read_picture
from fedmolar.dental.annotations import Annotation
from fedmolar.dental.findings import Finding
from fedmolar.dental.formats.labelme import embedded_image
from fedmolar.dental.formats.reading import FORMATS, read_annotations
from fedmolar.dental.pairing import pair
from fedmolar.errors import InputError


@dataclass(frozen=True)
class Radiograph:
    name: str  # The file's stem or, where two share that, its path below the folder.
    path: Path  # The image, or the annotation file that holds it.
    annotations: list[Annotation]

    @property
    def stem(self) -> str:
        return _stem(self.path)

    @property
    def original(self) -> str:
        """The name that it shares with its augmented copies. They are one patient, and must not be split apart."""
        source = source_stem(self.stem)
        return self.name if source == plain_stem(self.stem) else source

    def read(self) -> Picture:
        if not self.annotations or self.path != self.annotations[0].source:
            return read_picture(self.path)
        try:
            content = embedded_image(self.path)
        except (OSError, ValueError) as error:
            raise UnreadableImage(self.path, "its imageData is not whole base64 text") from error
        return decode_picture(content, self.path)

    def doubts_about(self, picture: Picture) -> list[Finding]:
        """A crop is a plain PNG, so no later check can tell that its radiograph could be read in two ways."""
        return [Finding(str(self.path), doubt) for doubt in picture.doubts]


def find_radiographs(folder: Path, format_name: str) -> tuple[list[Radiograph], list[Finding]]:
    """Each annotated image, with or without a lower third molar, and what was left over. No pixels are read."""
    files, misnamed = _files(folder)
    annotations, skipped = read_annotations(folder, files, format_name)
    skipped += misnamed
    images = list(filter(is_image, files))
    unmasked = [path for path in images if not _is_mask(path, folder)]
    paired, unpaired = pair(annotations, unmasked, FORMATS[format_name].IMAGE_FOLDER)
    accounted = {*map(str, paired), *(finding.file for finding in unpaired)}
    skipped += unpaired + [
        Finding(str(path), "no annotation names this image") for path in images if str(path) not in accounted
    ]
    paths = sorted(paired)
    return [
        Radiograph(name, path, paired[path]) for name, path in zip(_names(paths, folder), paths, strict=True)
    ], skipped


def find_bare_radiographs(folder: Path) -> tuple[list[Radiograph], list[Finding]]:
    """Each image, whatever annotations lie beside it, and what was left over. No pixels are read."""
    files, skipped = _files(folder)
    images = list(filter(is_image, files))
    skipped += [Finding(str(path), "it lies in a folder of masks") for path in images if _is_mask(path, folder)]
    if not (paths := [path for path in images if not _is_mask(path, folder)]):
        raise InputError(f"{folder} holds no radiographs.")
    return [Radiograph(name, path, []) for name, path in zip(_names(paths, folder), paths, strict=True)], skipped


def _files(folder: Path) -> tuple[list[Path], list[Finding]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds the radiographs and any annotations.")
    found = find_files(folder)
    files = [path for path in found if as_text(path) == str(path)]
    return files, [Finding(as_text(path), "the file's name is not UTF-8") for path in sorted(set(found) - set(files))]


def _is_mask(image: Path, folder: Path) -> bool:
    """Datasets ship masks under their radiographs' names."""
    return "mask" in str(image.relative_to(folder).parent).lower()


def _stem(path: Path) -> str:
    return plain_stem(path.stem if path.suffix.lower() == ".json" else path.name)


def _names(paths: list[Path], folder: Path) -> list[str]:
    names = [_stem(path) for path in paths]
    below = [path.relative_to(folder) for path in paths]
    for longer in ([path.with_name(_stem(path)) for path in below], below):
        counts = Counter(map(str.casefold, names))
        names = [
            name if counts[name.casefold()] == 1 else path.as_posix() for name, path in zip(names, longer, strict=True)
        ]
    return names
