"""What a study of some size can show, said before it begins."""

from __future__ import annotations

from collections.abc import Sequence

from fedmolar.errors import InputError
from fedmolar.progress import say
from fedmolar.reporting.forecast import Forecast, forecast
from fedmolar.settings.schema import Settings
from fedmolar_analysis.stats.estimates import auc_variance
from fedmolar_analysis.stats.verdicts import detectable_difference

_AUC, _CORRELATION, _PREVALENCE = 0.8, 0.5, 1 / 3
_TOO_WIDE = 0.3  # From 0.8, a larger difference would reach chance.
_LEAST_TESTED = 10  # Five of each class, which sites ask for by default.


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
        return forecast(settings, sizes)
    if not settings.split.holds_out:
        return Forecast(["No case is held out, so the study gives a model and no figures."], hopeless=False)
    tested = sum(sizes) * len(settings.split.chosen_folds) / settings.split.folds
    size = f"Of {sum(sizes):,} cases, about {tested:,.0f} would be tested."
    if tested < _LEAST_TESTED:
        return Forecast([size, "That is too few for any figure. split.fold=all would test every case."], hopeless=True)
    positives = tested * _PREVALENCE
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
