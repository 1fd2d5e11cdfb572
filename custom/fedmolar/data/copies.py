"""Finding the same picture twice, though it was saved again, resized, mirrored or turned."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

_SIDE, _BLOCKS = 32, 4
_NEIGHBOURS = 8
_REACH = 0.06  # Between the block sums of two thumbnails of unit length.
_FLAT = 1e-6  # Less detail than this is rounding.
_ALIKE = 0.8  # The correlation of two thumbnails' detail.


def thumbnail_of(levels: np.ndarray) -> np.ndarray:
    """Return a small square copy of the image with these grey `levels`, of zero mean and unit length."""
    small = cv2.resize(levels.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return _unit(small - small.mean()).astype(np.float16)


def find_copies(thumbnails: Mapping[int, np.ndarray]) -> list[list[int]]:
    """Return the groups of keys whose `thumbnails` show one picture.

    A search among coarse block sums finds each picture's few neighbours. Different people may look alike at that
    scale, so the fine detail decides.
    """
    if len(thumbnails) < 2:
        return []
    small = np.stack(list(thumbnails.values()))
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
    keys = np.array(list(thumbnails))
    return [keys[groups == group].tolist() for group in np.flatnonzero(np.bincount(groups) > 1)]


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
