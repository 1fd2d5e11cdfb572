"""What only the pixels show: unreadable, blank, inverted and repeated images."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fedmolar.data.cases import Manifest
from fedmolar.data.image_paths import folder_with
from fedmolar.data.images.appearance import traits_of
from fedmolar.data.images.flaws import Flaw, flaw_of, negatives_among
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import UnreadableImage, read_picture
from fedmolar.progress import counted
from fedmolar.settings.schema import WIDE, ImageSettings

# What only a task's own field can tell from an image's pixels: a flaw, or the kind and the clause of a warning.
Screen = Callable[[np.ndarray], Flaw | tuple[str, str] | None]
_SUMMARY = ["cause", "hash", "view", "thumbnail", "traits", "is_two_valued", "findings"]
_SIDE, _BLOCKS = 32, 4
_NEIGHBOURS = 8
_REACH = 0.06  # Between the block sums of two thumbnails of unit length.
_FLAT = 1e-6  # Less detail than this is rounding.
_ALIKE = 0.8  # The correlation of two thumbnails' detail.


def check_images(manifest: Manifest, settings: ImageSettings, screen: Screen | None = None) -> None:
    """Read each image once, and add to `manifest` its hash, its traits and what is wrong with it.

    Args:
        manifest: The cases.
        settings: How the images will be prepared.
        screen: A further check of each image's pixels.
    """
    images = manifest.cases["image"][manifest.cases["image"] != ""]
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        read = pool.map(partial(_summarise, settings=settings, screen=screen), images)
        rows = [row for _, row in zip(counted("Checking images", images), read, strict=True)]
    seen = pd.DataFrame(rows, images.index, _SUMMARY, dtype=object)
    _report_unreadable(manifest, images, seen["cause"])
    if (seen := seen[seen["cause"].isna()]).empty:
        return
    manifest.hashes, manifest.traits = (
        seen[name].set_axis(images[seen.index]).to_dict() for name in ("hash", "traits")
    )
    findings = seen["findings"].explode().dropna()
    shown = seen.drop(findings.index[findings == Flaw.BLANK])
    if shown.size:
        negatives = shown.index[negatives_among(np.stack(shown["traits"]))]
        findings = pd.concat([findings, pd.Series(Flaw.NEGATIVE, negatives, dtype=object)])
        _report_copies(manifest, _find_copies(shown["thumbnail"]))
    for finding in findings.unique():
        cases = {case for case, each in findings.items() if each == finding}
        if not isinstance(finding, Flaw):
            manifest.warn(cases, finding[0], f"{finding[1]}.")
        elif finding is Flaw.NOISE:  # A cohort may well be of textures.
            manifest.warn(cases, "images that show only noise", f"{finding.value}.")
        else:
            manifest.refuse(cases, f"{finding.value}. Replace the file, or remove the case.")
    if len(masks := shown.index[shown["is_two_valued"].astype(bool)]) < len(shown):
        manifest.refuse(masks, "the image has only two values, as a mask has, unlike the others. Remove it.")
    # The files' own marks decide, and must bear out a column that was chosen for its view.
    manifest.view = seen["view"].mode()[0] if manifest.view == WIDE else manifest.view
    manifest.refuse(
        seen.index[seen["view"] != manifest.view],
        f"the image is not marked as the view {manifest.view}, which the study takes. Cut all images alike with "
        f"`fedmolar crop` or, if `image` has the wide view in every row, add --set view.name={WIDE}",
    )


def _summarise(path: str, settings: ImageSettings, screen: Screen | None) -> dict[str, object]:
    """What the checks need of one image, so that its pixels need not be kept; or the `cause` that it has none."""
    try:
        picture = read_picture(Path(path))
    except UnreadableImage as error:
        return {"cause": error.reason}
    # In 8 bits a picture is the same in every format and depth. Unless scaled robustly, all with a marker look alike.
    levels = to_bytes(picture.pixels, robust=True)
    small = cv2.resize(levels.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    doubts = [("images whose file can be read in two ways", doubt) for doubt in picture.doubts]
    return {
        "hash": picture.sha256,
        "view": picture.view,
        "thumbnail": _unit(small - small.mean()).astype(np.float16),
        "traits": traits_of(levels),
        "is_two_valued": not ((levels > 0) & (levels < 255)).any(),
        "findings": [*doubts, flaw_of(picture.pixels, settings) or (screen and screen(picture.pixels))],
    }


def _report_unreadable(manifest: Manifest, images: pd.Series, causes: pd.Series) -> None:
    """One error for all the files that share a cause, since a wrong folder makes every row fail."""
    for cause, files in images.groupby(causes, sort=False):
        first, advice = files.iloc[0], ""
        if len(files) == len(images) and not os.path.lexists(first):
            elsewhere = folder_with(Path(first).name, manifest.origins[files.index[0]][0].parent.resolve())
            advice = " Paths are relative to the manifest's own folder."
            advice += f" There is a file of that name in {elsewhere}." if elsewhere else ""
        which = first if len(files) == 1 else f"{len(files):,} of the {len(images):,} images, such as {first}"
        manifest.refuse(files.index, f"cannot read {which}: {cause}.{advice}")


def _report_copies(manifest: Manifest, groups: Iterable[list[int]]) -> None:
    for group in groups:
        rows = manifest.cases.loc[group]
        if len(rows.groupby(["site", "patient"])) > 1:
            who = "at different sites" if rows["site"].nunique() > 1 else "as different patients"
            harm = f"{who}, so could be both trained and tested on"
        elif rows["label"].nunique() > 1:
            harm = "with different labels"
        elif rows["image"].is_unique and all(".rf." in name for name in rows["image"].iloc[1:]):
            continue  # Roboflow's augmented copies have their own warning.
        else:
            harm = "so would count twice"
        manifest.refuse(
            group, f"the same picture is there twice, or saved again, resized or mirrored, {harm}. Keep one."
        )


def _find_copies(thumbnails: pd.Series) -> list[list[int]]:
    """The groups of cases that show one picture, though it was saved again, resized, mirrored or turned.

    A search among coarse block sums finds each picture's few neighbours. Different people may look alike at that
    scale, so the fine detail decides.
    """
    small = np.stack(thumbnails)
    tree, pairs = KDTree(_block_sums(small)), []
    for turned in (np.rot90(each, turns, (1, 2)) for each in (small, small[:, :, ::-1]) for turns in range(4)):
        distances, nearest = tree.query(_block_sums(turned), k=_NEIGHBOURS, distance_upper_bound=_REACH)
        for one in np.flatnonzero(np.isfinite(distances[:, 0])):
            others = nearest[one][np.isfinite(distances[one]) & (nearest[one] != one)]
            if others.size:
                alike = (_detail(small[others]) * _detail(turned[[one]])).sum(axis=(1, 2)) > _ALIKE
                pairs += [(one, other) for other in others[alike]]
    links = np.array(pairs, dtype=int).reshape(-1, 2).T
    _, groups = connected_components(coo_array((np.ones(len(pairs)), links), (len(small),) * 2), directed=False)
    return [thumbnails.index[groups == group].tolist() for group in np.flatnonzero(np.bincount(groups) > 1)]


def _block_sums(small: np.ndarray) -> np.ndarray:
    side = _SIDE // _BLOCKS
    blocks = small.reshape(-1, _BLOCKS, side, _BLOCKS, side).sum(axis=(2, 4), dtype=np.float32) / side
    return blocks.reshape(len(small), -1)


def _detail(small: np.ndarray) -> np.ndarray:
    """It is clipped, so that a frame or a letter that all images share does not outweigh the rest."""
    values = small.astype(np.float32)
    detail = values - ndimage.uniform_filter(values, (1, 3, 3))
    sizes = np.ma.masked_less(np.abs(detail).reshape(len(detail), -1), _FLAT)
    limit = np.ma.median(sizes, axis=1).filled(0)[:, None, None]
    return _unit(detail.clip(-limit, limit))


def _unit(images: np.ndarray) -> np.ndarray:
    return images / np.linalg.norm(images, axis=(-2, -1), keepdims=True).clip(1e-12)
