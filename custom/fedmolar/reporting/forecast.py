"""What a bounded study of some size can show, and what its noise will cost, before any site is asked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fedmolar.data.splits import HELD_OUT
from fedmolar.privacy.bins import Binormal
from fedmolar.privacy.private_head import held_out_query
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings.schema import Settings
from fedmolar_analysis.evidence.noisy import noisy_auc

# As on the radiographs of docs/results.md: patients for each case, the share of positives, and the AUC without noise.
_PATIENTS, _POSITIVE, _AUC = 0.6, 1 / 3, 0.8
_BALANCE = 170  # Training patients, for each unit of noise, at which it spreads a head's scores as much as they do.
_WIDEST = 0.6  # An interval of this width holds both guessing and a good model, wherever it lies.


class Forecast(NamedTuple):
    """The `lines` to print, and whether the study is `hopeless`: too small for any result."""

    lines: list[str]
    hopeless: bool


def forecast(settings: Settings, sizes: Sequence[int], shared_noise: bool = True) -> Forecast:
    """Return what to expect of a bounded study.

    Args:
        settings: The study's.
        sizes: Roughly how many cases each site has.
        shared_noise: Whether all sites will approve the roster, so that each adds only its share of the noise.
    """
    plan = StudyPlan(settings=settings, sites=tuple(map(str, range(len(sizes)))))
    noises = len(sizes) / plan.noise_sharers("0", shared_noise and plan.secure)
    deviation, patients = held_out_query(settings.privacy).deviation * noises**0.5, sum(sizes) * _PATIENTS
    gap = np.sqrt(2) * ndtri(_AUC) / np.hypot(1, _BALANCE * deviation / max(patients * (1 - HELD_OUT), 1))
    below = ndtr(np.array(Binormal(0, 1, gap, 0).edges(None)) + np.array([[gap], [-gap]]) / 2)
    counts = np.diff(below, prepend=0, append=1) * patients * HELD_OUT * np.array([[1 - _POSITIVE], [_POSITIVE]])
    (low, high), (exact_low, exact_high) = (noisy_auc(counts, noise).limits or (0, 1) for noise in (deviation, 0))
    lines = [
        f"{sum(sizes):,} cases are about {patients:,.0f} patients, of whom {patients * HELD_OUT:,.0f} are held out. "
        "This forecast takes a third of them to be positive.",
        f"Where a head without noise has an AUC of {_AUC:.2f}, expect about {ndtr(gap / np.sqrt(2)):.2f} at epsilon "
        f"{settings.privacy.epsilon:g}.",
        f"Its 95% interval would run from about {low:.2f} to {high:.2f}. Noise makes up "
        f"{1 - (exact_high - exact_low) / (high - low):.0%} of that width.",
    ]
    if low <= 0.5:
        lines.append(
            "That is too few cases for a private study to help: it is unlikely to show that its model beats chance, "
            "and a hospital's own head may well be better. More cases help most, then more sites."
        )
    return Forecast(lines, hopeless=high - low > _WIDEST)
