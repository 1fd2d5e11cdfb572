"""What only the pixels show: unreadable, blank, doubtful, uncropped and repeated images."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np
from PIL import Image

from fedmolar.data.images.appearance import traits_of
from fedmolar.data.images.reading import UnreadableImage, decode_picture, looks_uncropped, read_content
from fedmolar.data.images.scaling import to_bytes
from fedmolar.data.images.warnings import image_doubts
from fedmolar.data.manifest import Checked
from fedmolar.data.tables.labels import UNKNOWN
from fedmolar.progress import counted
from fedmolar.settings.image import ImageSettings
from fedmolar_analysis.classes import MOLAR_CLASSES

_NAMED_FILES = 3
_THUMBNAIL = 24
_BLOCKS = 4
_ALIKE = 0.9995  # Correlation of two thumbnails.
_NEIGHBOURS = 4


@dataclass(frozen=True)
class _Summary:
    """What the checks need of one image, so that its pixels need not be kept."""

    file_hash: str
    pixel_hash: bytes
    thumbnail: np.ndarray  # Of zero mean and unit length.
    traits: np.ndarray
    blank: bool
    uncropped: bool
    doubts: list[str]


def check_images(checked: Checked, settings: ImageSettings) -> None:
    """Read each image once, and add to `checked` its hash, its traits and what is wrong with it."""
    manifest = checked.manifest
    images = manifest.cases["image"][manifest.cases["image"] != ""]
    paths = images.unique()
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        read = pool.map(_summarise, paths, repeat(settings))
        by_path = dict(zip(counted("Checking images", paths), read, strict=True))
    summaries = {}
    unreadable: dict[str, dict[int, str]] = defaultdict(dict)
    doubted: dict[str, list[int]] = defaultdict(list)
    for case, path in images.items():
        if isinstance(summary := by_path[path], str):
            unreadable[summary][case] = path
        else:
            summaries[case] = summary
            checked.hashes[path] = summary.file_hash
            checked.traits[path] = summary.traits
            for doubt in summary.doubts:
                doubted[doubt].append(case)
    for cause, files in unreadable.items():
        checked.errors.append(f"{manifest.where(files)}: {_cannot_read(list(files.values()), len(paths), cause)}.")
    checked.warnings += [f"{manifest.where(cases)}: {doubt}." for doubt, cases in doubted.items()]
    if blank := [case for case, summary in summaries.items() if summary.blank]:
        checked.warnings.append(f"{manifest.where(blank)}: the image is blank, with every pixel the same.")
    if manifest.classes == MOLAR_CLASSES and (
        whole := [case for case, summary in summaries.items() if summary.uncropped]
    ):
        checked.warnings.append(
            f"{manifest.where(whole)}: the image looks like a whole radiograph. `fedmolar crop` cuts the molars out."
        )
    _check_repeats(checked, {case: summary for case, summary in summaries.items() if not summary.blank})


def _cannot_read(files: list[str], total: int, cause: str) -> str:
    """One line for all the files that share a cause, since a wrong folder makes every row fail."""
    files = list(dict.fromkeys(files))
    if len(files) == 1:
        return f"cannot read {files[0]}: {cause}"
    named = ", ".join(files[:_NAMED_FILES])
    if len(files) > _NAMED_FILES:
        named += f" and {len(files) - _NAMED_FILES:,} more"
    return f"cannot read {len(files):,} of the {total:,} images ({named}). For each, {cause}"


def _summarise(path: str, settings: ImageSettings) -> _Summary | str:
    """The image's summary, or why it cannot be read."""
    try:
        content = read_content(Path(path))
        picture = decode_picture(content, Path(path))
    except UnreadableImage as error:
        return error.reason
    # In 8 bits a picture is the same in every format and depth. Unless scaled robustly, all with a marker look alike.
    levels = to_bytes(picture.pixels, robust=True)
    small = np.asarray(
        Image.fromarray(levels.astype(np.float32)).resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX)
    )
    small = small - small.mean()
    return _Summary(
        file_hash=hashlib.sha256(content).hexdigest(),
        pixel_hash=hashlib.sha256(repr(levels.shape).encode() + levels.tobytes()).digest(),
        thumbnail=(small / (np.linalg.norm(small) or 1)).astype(np.float16),
        traits=traits_of(levels),
        blank=not levels.any(),
        uncropped=looks_uncropped(levels),
        doubts=image_doubts(picture, settings),
    )


def _check_repeats(checked: Checked, summaries: dict[int, _Summary]) -> None:
    manifest = checked.manifest
    groups: dict[bytes, list[int]] = {}
    for case, summary in summaries.items():
        groups.setdefault(summary.pixel_hash, []).append(case)
    for group in (group for group in groups.values() if len(group) > 1):
        rows, same = manifest.cases.loc[group], f"{manifest.where(group)}: the same picture"
        if rows["label"][rows["label"] != UNKNOWN].nunique() > 1:
            checked.errors.append(f"{same} is there twice, with different labels. Keep one row.")
        elif len(rows.groupby(["site", "patient"])) > 1:
            who = "at different sites" if rows["site"].nunique() > 1 else "as different patients"
            checked.errors.append(f"{same} is there twice, {who}, so could be trained and tested on. Keep one row.")
        else:
            checked.warnings.append(f"{same} is there twice, so counts double. Keep one row.")
    firsts = [group[0] for group in groups.values()]
    if alike := _alike_pairs([summaries[case].thumbnail for case in firsts]):
        pairs = "; ".join(manifest.where([firsts[first], firsts[second]]) for first, second in alike[:10])
        more = f"; and {len(alike) - 10:,} more pairs" if len(alike) > 10 else ""
        checked.warnings.append(f"{pairs}{more}: nearly the same picture, as if saved twice or resized. Look at them.")


def _alike_pairs(thumbnails: list[np.ndarray]) -> list[tuple[int, int]]:
    """Block sums bring no two thumbnails further apart, so a search among them finds the few pairs worth comparing."""
    from scipy.spatial import KDTree

    if len(thumbnails) < 2:
        return []
    side, reach = _THUMBNAIL // _BLOCKS, np.sqrt(2 * (1 - _ALIKE))
    blocks = np.stack(thumbnails).reshape(-1, _BLOCKS, side, _BLOCKS, side).sum(axis=(2, 4), dtype=np.float32) / side
    points = blocks.reshape(len(blocks), -1)
    distances, nearest = KDTree(points).query(points, k=_NEIGHBOURS, distance_upper_bound=reach)
    candidates = {(int(one), int(nearest[one, rank])) for one, rank in np.argwhere(np.isfinite(distances))}
    return [
        (first, second)
        for first, second in sorted({(min(pair), max(pair)) for pair in candidates if pair[0] != pair[1]})
        if np.linalg.norm(thumbnails[first].astype(np.float32) - thumbnails[second]) < reach
    ]
