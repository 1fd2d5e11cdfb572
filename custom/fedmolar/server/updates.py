"""Taking in what sites send, plain or masked, so that no bad update or bad rule reaches the global model."""

from __future__ import annotations

from collections.abc import Mapping
from threading import Lock
from typing import Any

import numpy as np

from fedmolar.models.arithmetic import Layout, like
from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.fixed_point import CASE_SUMS, FixedPoint
from fedmolar.privacy.masks import BadMessage, MaskedSum
from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.protocol.messages import SUMS
from fedmolar.protocol.plan import StudyPlan


def checked(site: str, arrays: Mapping[str, Any], expected: Mapping[str, np.ndarray]) -> Arrays:
    """Return `arrays` in the types of `expected`. Unless they are finite, with its keys and shapes, `site` fails."""
    if wrong := sorted(set(arrays) ^ set(expected)):
        raise _rejected(site, f"weights with {len(wrong)} missing or unknown keys, such as {wrong[0]}")
    result = {}
    for name, reference in expected.items():
        array = np.asarray(arrays[name])
        if array.shape != reference.shape:
            raise _rejected(site, f"weights with the shape {array.shape} in place of {reference.shape} for {name}")
        with np.errstate(over="ignore"):
            if array.dtype.kind not in "fiub" or not np.isfinite(array.astype(np.float32, copy=False)).all():
                raise _rejected(site, f"weights with NaN or infinity in {name}")
        result[name] = array if array.dtype == reference.dtype else like(reference, array)
    return result


def _rejected(site: str, what: str) -> SiteFailure:
    return SiteFailure([site], f"sent {what}.", "rejected")


def with_valid_variances(weights: Arrays, layout: Layout) -> Arrays:
    """Return `weights` with no variance of `layout` below 0, where a privacy filter or a user's rule can take one."""
    return weights | {name: np.maximum(weights[name], 0) for name in layout.variances}


class Total:
    """One sum of `size` values over the sites of `plan`. Under secure sums, its roster masks them in this `form`."""

    def __init__(self, plan: StudyPlan, size: int, form: FixedPoint = CASE_SUMS) -> None:
        self._masking, self._lock = plan.roster if plan.secure else [], Lock()
        self._masked, self._plain = MaskedSum(size, form), np.zeros(size)

    def add(self, site: str, arrays: Arrays) -> None:
        """Add the `arrays` that `site` sent. The threads of several sites may do so at once."""
        try:
            with self._lock:
                if site in self._masking:
                    self._masked.add(arrays)
                else:
                    self._plain += checked(site, arrays, {SUMS: self._plain})[SUMS]
        except BadMessage:
            raise _rejected(site, "masked values of the wrong number or type") from None

    def reveal(self) -> np.ndarray:
        """Return the sum, once every site has added to it."""
        return self._plain + self._masked.reveal()
