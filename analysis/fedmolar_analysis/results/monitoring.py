"""What a server can see of its sites during training, and the rule that flags one."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.roles import natural_key

TRAINING = ["model", "variant", "fold", "seed"]
VALIDATION = ["validation_loss", "validation_accuracy", "validation_auc"]
SIGNALS = [
    "train_loss",
    "first_epoch_loss",
    *VALIDATION,
    "update_norm",
    "cosine_to_others",
    "cosine_to_aggregate",
    "input_shift",
]
MIN_SITES = 4
_OUTLYING = 3.5  # Robust standard deviations: Iglewicz and Hoaglin's cut-off.
_REVERSED_AUC, _WORKING_AUC = 0.35, 0.6
# The signals that can flag a site, and how many sites each needs.
_CHECKED = {"validation_auc": 2} | dict.fromkeys(
    ["cosine_to_others", "first_epoch_loss", "input_shift", "update_norm"], MIN_SITES
)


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
        curves = federated.groupby(keys).agg(
            train_loss=("train_loss", "mean"),
            first_epoch_loss=("train_loss", "first"),
            **{name: (name, "last") for name in VALIDATION},
        )
        table = updates.merge(curves.reset_index(), how="outer", on=keys)
    table = table.reindex(columns=columns)
    numbers = table[["weight", *SIGNALS]].astype(float)
    table[numbers.columns] = numbers.where(numbers.abs() < float("inf"))
    table[["status", "note"]] = table[["status", "note"]].astype(object).fillna("")
    order = {site: place for place, site in enumerate(sorted(set(table["site"]), key=natural_key))}
    return table.sort_values(keys, key=lambda column: column.map(order) if column.name == "site" else column)


def site_summaries(signals: pd.DataFrame) -> pd.DataFrame:
    """Return the mean of each of the `signals` over a site's rounds, and its standard deviation across them."""
    by_site = signals.assign(updates=signals["status"] == "ok").groupby([*TRAINING, "site"], sort=False)
    parts = [by_site["updates"].sum(), by_site[SIGNALS].mean(), by_site[SIGNALS].std().add_suffix("_sd")]
    return pd.concat(parts, axis="columns").reset_index()


def absences(signals: pd.DataFrame) -> pd.DataFrame:
    """Return the rounds of the `signals` that went ahead without a site's update."""
    return signals.loc[signals["status"].isin(["missing", "rejected"]), [*TRAINING, "site", "round", "status", "note"]]


def flag_sites(signals: pd.DataFrame) -> dict[str, list[tuple[str, float, float]]]:
    """Return the sites that stand apart in the `signals` of `round_signals`.

    Each has the signals in which it does, with its own value and the median of the other sites.

    With several federated arms, folds or seeds, a site is judged by its median over them, so that a large study
    raises no more false alarms than a small one.
    """
    scores = pd.DataFrame(_scores(signals), columns=["site", "signal", "severity", "own", "others"]).dropna()
    apart = scores.groupby(["site", "signal"], sort=False).median().query("severity > 1")
    found = grouped((site, (signal, row["own"], row["others"])) for (site, signal), row in apart.iterrows())
    return {site: found[site] for site in sorted(found, key=natural_key)}


def _scores(signals: pd.DataFrame) -> Iterator[tuple[str, str, float, float, float]]:
    for _, training in signals.groupby(TRAINING):
        # The later half of the rounds, when there is a shared model to disagree with.
        late = training[training["round"] > training["round"].max() // 2]
        means = late.groupby("site")[["weight", *SIGNALS]].mean()
        for signal, least_sites in _CHECKED.items():
            known = means.dropna(subset=signal)
            for site, own in known.iterrows() if len(known) >= least_sites else ():
                others = known.drop(index=site)
                yield site, signal, _severity(signal, own, others), own[signal], others[signal].median()


def robust_distance(own: float, others: pd.Series, least_gap: float) -> float:
    """Return how far `own` lies above the median of `others`, in units of their usual range or `least_gap`."""
    usual = _OUTLYING * median_abs_deviation(others, scale="normal")
    return float((own - others.median()) / max(usual, least_gap))


def _severity(signal: str, own: pd.Series, others: pd.DataFrame) -> float:
    """How far a site is towards a flag, which it gets above 1, given its `own` signals and those of the `others`."""
    value, usual = own[signal], others[signal]
    match signal:
        case "validation_auc":  # A model that works elsewhere ranks this site's cases in reverse.
            return (0.5 - value) / (0.5 - _REVERSED_AUC) if usual.median() >= _WORKING_AUC else np.nan
        case "cosine_to_others":  # Its updates run against the others'.
            return robust_distance(-value, -usual, max(abs(usual.median()) / 2, 0.02))
        case "first_epoch_loss":  # The shared model fits its data poorly.
            return robust_distance(value, usual, max(usual.median() / 4, 0.1))
        case "input_shift":  # Its images are of another kind.
            return robust_distance(value, usual, max(2 * usual.median(), 0.25))
    # An update's norm grows at most in proportion to a site's cases, so it must stand out as it is and for each case.
    with np.errstate(all="ignore"):
        norms = [(value / own["weight"], usual / others["weight"]), (value, usual)]
        return float(np.min([robust_distance(np.log(mine), np.log(theirs), np.log(3)) for mine, theirs in norms]))
