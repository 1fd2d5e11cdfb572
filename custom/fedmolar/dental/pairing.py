"""Which image each annotation is for, even after a tool or a spreadsheet has changed its name."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from fedmolar.data.file_names import plain_stem
from fedmolar.data.tables.cells import identifier
from fedmolar.dental.annotations import Annotation, Finding

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)(?=.)")  # Label Studio's.
_Key = tuple[str, ...]  # How an image is looked up: by its `path`, its `stem` or its `loose` stem.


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


class _Claim(NamedTuple):
    """An `annotation` that finds an image by this `name`. The higher its `strength`, the surer that is."""

    strength: tuple[int, ...]
    name: str
    annotation: Annotation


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
    index: dict[_Key, list[Path]] = defaultdict(list)
    for path in images:
        parts = name_parts(str(path.absolute()))
        for key in (("path", *parts), ("stem", parts[-1]), ("loose", loose_stem(parts[-1]))):
            index[key].append(path)
    claims, paired, skipped, lost = defaultdict(list), {}, [], []
    for annotation in annotations:
        name, sureness, key = next((way for way in _ways_to_find(annotation) if way[-1] in index), ("", (), ()))
        fits = {path: _fit(path, annotation.source, name, image_folder) for path in index.get(key, ())}
        best_fit = max(fits.values(), default=())
        best = [path for path, fit in fits.items() if fit == best_fit]
        if len(best) == 1:
            claims[best[0]].append(_Claim(sureness + best_fit[:-1], "/".join(name_parts(name)), annotation))
        elif best and not annotation.holds_image:
            skipped.append(Finding(str(annotation.source), "several images fit", detail=f"{best[0]} and {best[1]}"))
        else:
            lost.append(annotation)
    for path, rivals in claims.items():
        # Subsets reuse file names, so an annotation whose own image is missing must not take another's.
        strongest = max(claim.strength for claim in rivals)
        winners = [claim.annotation for claim in rivals if claim.strength == strongest]
        lost += [claim.annotation for claim in rivals if claim.strength != strongest]
        # Two uploads of `7.png`, or `a/7.png` and `b/7.png` in one file, need not be one radiograph.
        names = sorted({claim.name for claim in rivals if claim.strength == strongest})
        as_written = strongest[0]
        if len(names) > 1 and (len({winner.source for winner in winners}) == 1 or not as_written):
            skipped.append(Finding(str(path), "the annotations of several images fit", detail=" and ".join(names[:2])))
        else:
            paired[path] = winners
    skipped += [
        Finding(str(one.source), "the annotated image was not found", detail=one.image_names[0])
        for one in lost
        if not one.holds_image
    ]
    return paired | {one.source: [one] for one in lost if one.holds_image}, skipped


def _ways_to_find(annotation: Annotation) -> Iterator[tuple[str, tuple[bool, ...], _Key]]:
    """Each name, best first, with its key and whether it is as written, the first name, and a whole path."""
    first = annotation.image_names[0]
    for name in annotation.image_names:
        if len(name_parts(name)) > 1 or annotation.from_table:
            whole = os.path.normpath(annotation.source.parent.absolute() / name.replace("\\", "/"))
            yield name, (True, name == first, True), ("path", *name_parts(whole))
        yield name, (True, name == first, False), ("stem", name_parts(name)[-1])
    if (earlier := before_upload(first)) != name_parts(first)[-1] or annotation.from_table:
        yield from ((first, (False, True, False), key) for key in (("stem", earlier), ("loose", loose_stem(earlier))))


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
