"""Taking in what sites send, plain or masked, so that no bad update or bad rule reaches the global model."""

from __future__ import annotations

from collections.abc import Mapping
from threading import Lock
from typing import Any

import numpy as np

from fedmolar.errors import RunFailed
from fedmolar.models.arithmetic import Layout, like
from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.fixed_point import FixedPoint
from fedmolar.privacy.masks import BadMessage, MaskedSum, MasksRemain
from fedmolar.protocol.envelopes import SiteFailure


class BadWeights(ValueError):
    """Its text completes "weights with ..."."""


def checked(site: str, arrays: Mapping[str, Any], expected: Mapping[str, np.ndarray]) -> Arrays:
    """As `validated_weights`, for `arrays` that `site` sent: bad weights are that site's failure."""
    try:
        return validated_weights(arrays, expected)
    except BadWeights as problem:
        raise SiteFailure([site], f"sent weights with {problem}.", status="rejected") from None


def validated_weights(arrays: Mapping[str, Any], expected: Mapping[str, np.ndarray]) -> Arrays:
    """Return `arrays` in the types of `expected`. Raise BadWeights unless they are finite, with its keys and shapes."""
    if wrong := sorted(set(arrays) ^ set(expected)):
        raise BadWeights(f"{len(wrong)} missing or unknown keys, such as {wrong[0]}")
    result = {}
    for name, reference in expected.items():
        array = np.asarray(arrays[name])
        if array.shape != reference.shape:
            raise BadWeights(f"the shape {array.shape} in place of {reference.shape} for {name}")
        with np.errstate(over="ignore"):
            if array.dtype.kind not in "fiub" or not np.isfinite(array.astype(np.float32, copy=False)).all():
                raise BadWeights(f"NaN or infinity in {name}")
        result[name] = array if array.dtype == reference.dtype else like(reference, array)
    return result


def with_valid_variances(weights: Arrays, layout: Layout) -> Arrays:
    """Return `weights` with no variance of `layout` below 0, where a privacy filter or a user's rule can take one."""
    return weights | {name: np.maximum(weights[name], 0) for name in layout.variances}


class SecureSum:
    """One sum of `size` masked values in this `form`, to which the threads of all sites add."""

    def __init__(self, size: int, form: FixedPoint) -> None:
        self._sum, self._lock = MaskedSum(size, form), Lock()

    def add(self, site: str, masked: Arrays) -> None:
        """Add the `masked` values that `site` sent."""
        try:
            with self._lock:
                self._sum.add(masked)
        except BadMessage:
            raise SiteFailure([site], "sent masked values of the wrong number or type.", "rejected") from None

    def reveal(self) -> np.ndarray:
        """Return the sum, once every site has added to it."""
        try:
            return self._sum.reveal()
        except MasksRemain:
            raise RunFailed(
                "The masks of a secure sum did not cancel, so the sites were not all asked the same. Start a new study."
            ) from None
