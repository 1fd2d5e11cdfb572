"""The rule that flags an unusual site. docs/monitoring.md explains each choice."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from fedmolar_analysis.monitoring.signals import SIGNALS, TRAINING, round_signals
from fedmolar_analysis.render.wording import listing, number
from fedmolar_analysis.roles import natural_key

MIN_SITES = 4
OUTLYING = 3.5  # Robust standard deviations: Iglewicz and Hoaglin's cut-off.
REVERSED_AUC, WORKING_AUC = 0.35, 0.6

# Given one site's signals and the other sites', how far the site is towards a flag. Past 1, it is flagged.
Severity = Callable[[pd.Series, pd.DataFrame], float]


@dataclass(frozen=True)
class Flag:
    site: str
    sentence: str


@dataclass(frozen=True)
class Check:
    signal: str
    severity: Severity
    finding: str
    min_sites: int = MIN_SITES


def flag_sites(history: pd.DataFrame | None, updates: pd.DataFrame | None) -> list[Flag]:
    """The sites that stand apart, from a run's training/history.csv and training/updates.csv.

    With several federated arms, folds or seeds, a site is judged by its median over them, so that a large study
    raises no more false alarms than a small one.
    """
    columns = ["site", "check", "severity", "own", "others"]
    scores = pd.DataFrame(_scores(round_signals(history, updates)), columns=columns).dropna()
    findings: dict[str, list[str]] = {}
    for (site, check), typical in scores.groupby(["site", "check"]).median().iterrows():
        if typical["severity"] > 1:
            own, others = number(typical["own"], 2), number(typical["others"], 2)
            findings.setdefault(site, []).append(f"{CHECKS[check].finding} ({own} against {others})")
    return [
        Flag(site, f"{site} stands apart from the median of the other sites: {listing(findings[site])}.")
        for site in sorted(findings, key=natural_key)
    ]


def _scores(signals: pd.DataFrame) -> Iterator[tuple[str, int, float, float, float]]:
    for _, training in signals.groupby(TRAINING):
        means = _site_means(training)
        for place, check in enumerate(CHECKS):
            known = means.dropna(subset=check.signal)
            for site, own in known.iterrows() if len(known) >= check.min_sites else ():
                others = known.drop(index=site)
                yield site, place, check.severity(own, others), own[check.signal], others[check.signal].median()


def _site_means(training: pd.DataFrame) -> pd.DataFrame:
    """Over the later half of the rounds, when there is a shared model to disagree with."""
    late = training[training["round"] > training["round"].max() // 2]
    return late.groupby("site")[["weight", *SIGNALS]].mean()


def robust_distance(own: float, others: pd.Series, least_gap: float) -> float:
    """How far `own` lies above the others' median, in units of the larger of their usual range and `least_gap`."""
    usual = OUTLYING * median_abs_deviation(others, scale="normal")
    return float((own - others.median()) / max(usual, least_gap))


def _reversed_ranking(own: pd.Series, others: pd.DataFrame) -> float:
    works_elsewhere = others["validation_auc"].median() >= WORKING_AUC
    return (0.5 - own["validation_auc"]) / (0.5 - REVERSED_AUC) if works_elsewhere else np.nan


def _contrary_updates(own: pd.Series, others: pd.DataFrame) -> float:
    usual = others["cosine_to_others"]
    return robust_distance(-own["cosine_to_others"], -usual, max(abs(usual.median()) / 2, 0.02))


def _poor_fit(own: pd.Series, others: pd.DataFrame) -> float:
    usual = others["first_epoch_loss"]
    return robust_distance(own["first_epoch_loss"], usual, max(usual.median() / 4, 0.1))


def _large_updates(own: pd.Series, others: pd.DataFrame) -> float:
    """The norm grows at most in proportion to a site's cases, so it must stand out both as it is and for each case."""
    with np.errstate(all="ignore"):
        per_weight = [np.log(rows["update_norm"] / rows["weight"]) for rows in (own, others)]
        plain = [np.log(rows["update_norm"]) for rows in (own, others)]
        return float(np.min([robust_distance(mine, theirs, np.log(3)) for mine, theirs in (per_weight, plain)]))


def _other_images(own: pd.Series, others: pd.DataFrame) -> float:
    usual = others["input_shift"]
    return robust_distance(own["input_shift"], usual, max(2 * usual.median(), 0.25))


CHECKS = (
    Check("validation_auc", _reversed_ranking, "the model ranks its cases worse than chance, by validation AUC", 2),
    Check("cosine_to_others", _contrary_updates, "its updates agree less with the others', by cosine"),
    Check("first_epoch_loss", _poor_fit, "the shared model fits its training data worse, by loss"),
    Check("input_shift", _other_images, "its images look different to the network, by input shift"),
    Check("update_norm", _large_updates, "its updates are larger, by norm"),
)
