"""Masking a site's answer for a secure sum."""

from __future__ import annotations

import numpy as np

from fedmolar.data.fingerprint import digest
from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.fixed_point import FixedPoint, OutOfRange
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import Message
from fedmolar.site.context import SiteContext
from fedmolar.site.keys import masker_of
from fedmolar.site.owed import earlier_rounds, request_hash
from fedmolar_analysis.files import write_json

_OUT_OF_RANGE = (
    "its update holds NaN, infinity or a value too large for a secure sum, so it sent none, and answers no more in "
    "this study. If a network has diverged, start a new one with a lower train.lr."
)


def masked(
    context: SiteContext, site: str, asked: tuple[Message, Arrays], values: np.ndarray, form: FixedPoint
) -> Arrays:
    """Return an answer under masks that cancel only between sites that were asked the same.

    Args:
        context: The client's.
        site: The site that answers.
        asked: The request and its arrays.
        values: The answer.
        form: How its numbers travel.
    """
    masker, overflow_mark = masker_of(context, site), context.privacy_folder(site) / "overflow.json"
    if overflow_mark.exists():
        raise SendableError(_OUT_OF_RANGE)
    # With the earlier rounds, since a server could otherwise steer sites apart through the state that they keep.
    binding = digest([masker.roster, earlier_rounds(context, site, asked[0]), request_hash(*asked)])
    if binding in context.used_masks:  # Two answers under one mask would show their difference.
        raise SendableError("it has answered this round under these keys. --resume agrees on fresh ones.")
    if not context.simulated:
        context.used_masks.add(binding)
    try:
        return masker.mask(values, form, binding)
    except OutOfRange:
        # This refusal is not masked. A server that could provoke it often would find the site's own sums by it.
        write_json(overflow_mark, {})
        raise SendableError(_OUT_OF_RANGE) from None
