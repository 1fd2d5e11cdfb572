"""The checks that keep a bad update, or a bad rule, away from the global model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedmolar.models.arithmetic import like
from fedmolar.models.layout import Layout
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.federation import SiteFailure


class BadWeights(ValueError):
    """Its text completes "weights with ..."."""


def checked(site: str, arrays: Mapping[str, Any], expected: Mapping[str, np.ndarray]) -> Arrays:
    """As `validated_weights`, for what a site sent: bad weights are that site's failure."""
    try:
        return validated_weights(arrays, expected)
    except BadWeights as problem:
        raise SiteFailure([site], f"sent weights with {problem}.", status="rejected") from None


def validated_weights(arrays: Mapping[str, Any], expected: Mapping[str, np.ndarray]) -> Arrays:
    """`arrays` in the types of `expected`, if they have its keys and shapes and are finite."""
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
    """No built-in rule takes a variance below 0, but a privacy filter's noise or a user's own rule can."""
    return weights | {name: np.maximum(weights[name], 0) for name in layout.variances}
