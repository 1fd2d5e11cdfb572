"""What a server can see of its sites during training, and the rule that flags one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from fedmolar_analysis.roles import natural_key

TRAINING = ["model", "variant", "fold", "seed"]
VALIDATION = ["validation_loss", "validation_accuracy", "validation_auc"]
UPDATE = ["update_norm", "cosine_to_others", "cosine_to_aggregate", "input_shift"]
SIGNALS = ["train_loss", "first_epoch_loss", *VALIDATION, *UPDATE]
MIN_SITES = 4
_OUTLYING = 3.5  # Robust standard deviations: Iglewicz and Hoaglin's cut-off.
_REVERSED_AUC, _WORKING_AUC = 0.35, 0.6


class Deviation(NamedTuple):
    """A signal in which a site stands apart: its own value, and the median of the other sites."""

    signal: str
    own: float
    others: float


@dataclass(frozen=True)
class Flag:
    """A site that stands apart, and in what."""

    site: str
    deviations: list[Deviation]


def round_signals(history: pd.DataFrame | None, updates: pd.DataFrame | None) -> pd.DataFrame:
    """Join a run's tables `history` and `updates` into a row for each federated training, site and round.

    `train_loss` is the mean over the round's epochs.
    """
    keys = [*TRAINING, "site", "round"]
    columns = [*keys, "status", "weight", *SIGNALS, "note"]
    if updates is None or updates.empty:
        return pd.DataFrame(columns=columns)
    table = updates
    if history is not None and not history.empty:
        federated = history.merge(updates[TRAINING].drop_duplicates()).sort_values("epoch")
        rounds = federated.groupby(keys)
        curves = rounds[VALIDATION].last()
        curves = curves.assign(train_loss=rounds["train_loss"].mean(), first_epoch_loss=rounds["train_loss"].first())
        table = updates.merge(curves.reset_index(), how="outer", on=keys)
    table = table.reindex(columns=columns)
    numbers = table[["weight", *SIGNALS]].astype(float)
    table[numbers.columns] = numbers.where(numbers.abs() < float("inf"))
    table[["status", "note"]] = table[["status", "note"]].astype(object).fillna("")
    order = {site: place for place, site in enumerate(sorted(set(table["site"]), key=natural_key))}
    return table.sort_values(keys, key=lambda column: column.map(order) if column.name == "site" else column)


def site_summaries(signals: pd.DataFrame) -> pd.DataFrame:
    """Return the mean of each of the `signals` over a site's rounds, and its standard deviation across them."""
    by_site = signals.assign(updated=signals["status"] == "ok").groupby([*TRAINING, "site"], sort=False)
    table = pd.concat([by_site[SIGNALS].mean(), by_site[SIGNALS].std().add_suffix("_sd")], axis="columns")
    table.insert(0, "updates", by_site["updated"].sum())
    return table.reset_index()


def absences(signals: pd.DataFrame) -> pd.DataFrame:
    """Return the rounds of the `signals` that went ahead without a site's update."""
    return signals.loc[signals["status"].isin(["missing", "rejected"]), [*TRAINING, "site", "round", "status", "note"]]


def flag_sites(signals: pd.DataFrame) -> list[Flag]:
    """Return the sites that stand apart in the `signals` of `round_signals`.

    With several federated arms, folds or seeds, a site is judged by its median over them, so that a large study
    raises no more false alarms than a small one.
    """
    scores = pd.DataFrame(_scores(signals), columns=["site", "signal", "severity", "own", "others"]).dropna()
    found: dict[str, list[Deviation]] = {}
    for (site, signal), typical in scores.groupby(["site", "signal"], sort=False).median().iterrows():
        if typical["severity"] > 1:
            found.setdefault(site, []).append(Deviation(signal, typical["own"], typical["others"]))
    return [Flag(site, found[site]) for site in sorted(found, key=natural_key)]


def _scores(signals: pd.DataFrame) -> Iterator[tuple[str, str, float, float, float]]:
    for _, training in signals.groupby(TRAINING):
        # The later half of the rounds, when there is a shared model to disagree with.
        late = training[training["round"] > training["round"].max() // 2]
        means = late.groupby("site")[["weight", *SIGNALS]].mean()
        for signal, (severity, least_sites) in _CHECKS.items():
            known = means.dropna(subset=signal)
            for site, own in known.iterrows() if len(known) >= least_sites else ():
                others = known.drop(index=site)
                yield site, signal, severity(own, others), own[signal], others[signal].median()


def robust_distance(own: float, others: pd.Series, least_gap: float) -> float:
    """Return how far `own` lies above the median of `others`, in units of their usual range or `least_gap`."""
    usual = _OUTLYING * median_abs_deviation(others, scale="normal")
    return float((own - others.median()) / max(usual, least_gap))


def _reversed_ranking(own: pd.Series, others: pd.DataFrame) -> float:
    works_elsewhere = others["validation_auc"].median() >= _WORKING_AUC
    return (0.5 - own["validation_auc"]) / (0.5 - _REVERSED_AUC) if works_elsewhere else np.nan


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


# By signal: how far a site is towards a flag, given its signals and the others', and the sites that this needs.
_CHECKS: dict[str, tuple[Callable[[pd.Series, pd.DataFrame], float], int]] = {
    "validation_auc": (_reversed_ranking, 2),
    "cosine_to_others": (_contrary_updates, MIN_SITES),
    "first_epoch_loss": (_poor_fit, MIN_SITES),
    "input_shift": (_other_images, MIN_SITES),
    "update_norm": (_large_updates, MIN_SITES),
}
