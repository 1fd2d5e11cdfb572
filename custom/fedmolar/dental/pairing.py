"""Which image each annotation is for, even after a tool or a spreadsheet has changed its name."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from fedmolar.data.file_names import plain_stem
from fedmolar.data.tables.cells import identifier
from fedmolar.dental.annotations import Annotation, Finding

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)(?=.)")  # Label Studio's.


def name_parts(name: str) -> tuple[str, ...]:
    """Return a file's `name` or path as it is matched: its folders and stem, in any case, with any image suffix."""
    *folders, last = identifier(name).casefold().replace("\\", "/").split("/")
    return *(part for part in folders if part not in ("", ".", "..")), plain_stem(last)


def before_upload(name: str) -> str:
    """Return the stem that Label Studio turned into `name`, by a prefix or an address such as `?d=a%5C7.png`."""
    stem = _UPLOAD_PREFIX.sub("", name_parts(name)[-1].removeprefix("?d="))
    return name_parts(unquote(stem))[-1]


def loose_stem(stem: str) -> str:
    """Return one spelling for a `stem` and what it becomes: uploads replace punctuation, spreadsheets drop zeros."""
    return re.sub(r"[\W_]+", "-", stem.casefold()).strip("-").lstrip("0")


class _Match(NamedTuple):
    """How surely a name finds an image. The fields are in order of weight."""

    as_written: bool  # Otherwise, only once a tool's changes to it are undone.
    first_name: bool = True
    whole_path: bool = False


class _Claim(NamedTuple):
    strength: tuple[_Match, tuple[int, ...]]
    name: tuple[str, ...]
    annotation: Annotation


class _Images:
    """A folder's images, by the names that an annotation may give them."""

    def __init__(self, images: list[Path]) -> None:
        self._by_path, self._by_stem, self._by_loose_stem = defaultdict(list), defaultdict(list), defaultdict(list)
        for path in images:
            parts = name_parts(str(path.absolute()))
            self._by_path[parts].append(path)
            self._by_stem[parts[-1]].append(path)
            self._by_loose_stem[loose_stem(parts[-1])].append(path)

    def named(self, annotation: Annotation) -> tuple[str, _Match, list[Path]]:
        """The annotation's first name that finds any images, how surely, and the images."""
        for name in annotation.image_names:
            parts, first = name_parts(name), name == annotation.image_names[0]
            whole_path = name_parts(os.path.normpath(annotation.source.parent.absolute() / name.replace("\\", "/")))
            if (len(parts) > 1 or annotation.from_table) and whole_path in self._by_path:
                return name, _Match(True, first, whole_path=True), self._by_path[whole_path]
            if parts[-1] in self._by_stem:
                return name, _Match(True, first), self._by_stem[parts[-1]]
        name = annotation.image_names[0]
        earlier = before_upload(name)
        if not annotation.from_table and earlier == name_parts(name)[-1]:
            return name, _Match(False), []
        return name, _Match(False), self._by_stem.get(earlier) or self._by_loose_stem[loose_stem(earlier)]


def pair(
    annotations: list[Annotation], images: list[Path], image_folder: str
) -> tuple[dict[Path, list[Annotation]], list[Finding]]:
    """Find the image of each annotation.

    Args:
        annotations: As a format's reader gave them.
        images: The files that they may mean.
        image_folder: How the name of the format's usual folder of images starts.

    Returns:
        The annotations by their image's path or, where they hold its only copy, by their own; and those left over.
    """
    index, claims, skipped, lost = _Images(images), defaultdict(list), [], []
    for annotation in annotations:
        name, match, candidates = index.named(annotation)
        fits = {path: _fit(path, annotation.source, name, image_folder) for path in candidates}
        best_fit = max(fits.values(), default=())
        best = [path for path, fit in fits.items() if fit == best_fit]
        if len(best) == 1:
            claims[best[0]].append(_Claim((match, best_fit[:-1]), name_parts(name), annotation))
        elif best and not annotation.holds_image:
            skipped.append(Finding(str(annotation.source), "several images fit", detail=f"{best[0]} and {best[1]}"))
        else:
            lost.append(annotation)
    paired = {}
    for path, rivals in claims.items():
        # Subsets reuse file names, so an annotation whose own image is missing must not take another's.
        strongest = max(claim.strength for claim in rivals)
        winners = [claim for claim in rivals if claim.strength == strongest]
        lost += [claim.annotation for claim in rivals if claim.strength != strongest]
        if _mean_other_images(winners):
            names = " and ".join(sorted({claim.annotation.image_names[0] for claim in winners})[:2])
            skipped.append(Finding(str(path), "the annotations of several images fit", detail=names))
        else:
            paired[path] = [claim.annotation for claim in winners]
    for annotation in lost:
        if annotation.holds_image:
            paired[annotation.source] = [annotation]
        else:
            name = annotation.image_names[0]
            skipped.append(Finding(str(annotation.source), "the annotated image was not found", detail=name))
    return paired, skipped


def _fit(image: Path, source: Path, name: str, image_folder: str) -> tuple[int, ...]:
    """Higher for an image where the format puts it, near the annotation file, and with more of the name given."""
    shared = Path(os.path.commonpath([image.parent.absolute(), source.parent.absolute()]))
    usual_place = image.parent.name.lower().startswith(image_folder) and image.parent.parent.absolute() == shared
    # Folders such as images/train and labels/train, or instances_train.json, mark a subset from either side.
    *folders, stem = name_parts(str(source.with_suffix("")))
    hints = {*name_parts(name)[:-1], *folders, stem, stem.rpartition("_")[2]}
    hinted = len(hints & set(name_parts(str(image))[:-1]))
    same_suffix = image.suffix.lower() == Path(name).suffix.lower()
    return usual_place or image.parent == source.parent, len(shared.parts), hinted, same_suffix


def _mean_other_images(claims: list[_Claim]) -> bool:
    """Two uploads of `7.png`, or `a/7.png` and `b/7.png` in one file, need not be one radiograph."""
    names = {claim.name for claim in claims}
    one_file = len({claim.annotation.source for claim in claims}) == 1
    return len(names) > 1 and (one_file or not claims[0].strength[0].as_written)
