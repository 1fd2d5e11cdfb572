"""What a study of some size can show, said before it begins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fedmolar.data.splits import HELD_OUT
from fedmolar.errors import InputError
from fedmolar.privacy.bins import Binormal
from fedmolar.privacy.private_head import held_out_query
from fedmolar.progress import say
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings.schema import Settings
from fedmolar_analysis.evidence.noisy import noisy_auc
from fedmolar_analysis.stats.estimates import auc_variance
from fedmolar_analysis.stats.verdicts import detectable_difference

# As on the radiographs of docs/results.md: patients for each case, the share of positives, and the AUC without noise.
_PATIENTS, _POSITIVE, _AUC = 0.6, 1 / 3, 0.8
_BALANCE = 170  # Training patients, for each unit of noise, at which it spreads a head's scores as much as they do.
_WIDEST = 0.6  # An interval of this width holds both guessing and a good model, wherever it lies.
_CORRELATION = 0.5  # Between two models' AUCs.
_TOO_WIDE = 0.3  # From 0.8, a larger difference would reach chance.
_LEAST_TESTED = 10  # Five of each class, which sites ask for by default.


class Forecast(NamedTuple):
    """The `lines` to print, and whether the study is `hopeless`: too small for any result."""

    lines: list[str]
    hopeless: bool


def announce(settings: Settings, sizes: Sequence[int]) -> None:
    """Say what `forecast_study` gives for `settings` and `sizes`, if any. Refuse a study that can show nothing."""
    if not sizes:
        return
    if (expected := forecast_study(settings, sizes)).hopeless:
        raise InputError(" ".join(["This study can give no result.", *expected.lines]))
    say("\n".join(expected.lines))


def forecast_study(settings: Settings, sizes: Sequence[int]) -> Forecast:
    """Return what a study with these `settings` can show, at sites that have roughly these `sizes` in cases."""
    if settings.privacy.bounded:
        return _bounded_forecast(settings, sizes)
    if not settings.split.holds_out:
        return Forecast(["No case is held out, so the study gives a model and no figures."], hopeless=False)
    tested = sum(sizes) * len(settings.split.chosen_folds) / settings.split.folds
    size = f"Of {sum(sizes):,} cases, about {tested:,.0f} would be tested."
    if tested < _LEAST_TESTED:
        return Forecast([size, "That is too few for any figure. split.fold=all would test every case."], hopeless=True)
    positives = tested * _POSITIVE
    error = 1.96 * auc_variance(_AUC, positives, tested - positives) ** 0.5
    precision = f"If a third are positive, that test set gives an AUC to within about {error:.2f}."
    return Forecast([f"{size} {precision}", power_of(settings, positives, tested - positives)], hopeless=False)


def power_of(settings: Settings, positives: float, negatives: float) -> str:
    """Say what difference a test set of independent `positives` and `negatives` can show, under these `settings`."""
    difference = detectable_difference(_AUC, _CORRELATION, positives, negatives)
    shows = f"can show a difference in AUC of about {difference:.2g}"
    can_grow = difference > settings.analysis.margin and len(settings.split.chosen_folds) < settings.split.folds
    return (
        f"It {'is too small to show a difference in AUC' if difference > _TOO_WIDE else shows}, with 80% power at the "
        f"5% level. That assumes AUCs near {_AUC}, and a correlation of {_CORRELATION} between the two models' AUCs. "
        "Models that are more alike show smaller differences."
        + (f" The margin is {settings.analysis.margin:g}; split.fold=all would test every case." if can_grow else "")
    )


def _bounded_forecast(settings: Settings, sizes: Sequence[int]) -> Forecast:
    """Takes it that all sites will approve the roster, so that each adds only its share of the noise."""
    plan = StudyPlan(settings=settings, sites=tuple(map(str, range(len(sizes)))))
    noises = len(sizes) / plan.noise_sharers("0", plan.secure)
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
