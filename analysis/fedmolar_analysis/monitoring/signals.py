"""The server's view of each site in each round of a federated training."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from fedmolar_analysis.render.wording import listing
from fedmolar_analysis.roles import natural_key

TRAINING = ["model", "variant", "fold", "seed"]
VALIDATION = ["validation_loss", "validation_accuracy", "validation_auc"]
UPDATE = ["update_norm", "cosine_to_others", "cosine_to_aggregate", "input_shift"]
SIGNALS = ["train_loss", "first_epoch_loss", *VALIDATION, *UPDATE]


def round_signals(history: pd.DataFrame | None, updates: pd.DataFrame | None) -> pd.DataFrame:
    """One row for each federated training, site and round. `train_loss` is the mean over the round's epochs."""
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
    """Each signal's mean over a site's rounds, and its standard deviation across them."""
    by_site = signals.assign(updated=signals["status"] == "ok").groupby([*TRAINING, "site"], sort=False)
    table = pd.concat([by_site[SIGNALS].mean(), by_site[SIGNALS].std().add_suffix("_sd")], axis="columns")
    table.insert(0, "updates", by_site["updated"].sum())
    return table.reset_index()


def absences(signals: pd.DataFrame) -> pd.DataFrame:
    """The rounds that went ahead without a site's update."""
    return signals.loc[signals["status"].isin(["missing", "rejected"]), [*TRAINING, "site", "round", "status", "note"]]


def absence_sentences(signals: pd.DataFrame) -> Iterator[str]:
    several = len(signals[TRAINING].drop_duplicates()) > 1
    for (site, status), rows in absences(signals).groupby(["site", "status"], sort=False):
        places = []
        for key, part in rows.groupby(TRAINING, sort=False):
            rounds = f"round{'s' if len(part) > 1 else ''} {listing(part['round'])}"
            places.append(f"{rounds} of {training_name(*key) if several else key[0]}")
        what = f"{site} was missing from" if status == "missing" else f"The update from {site} was rejected in"
        causes = listing(dict.fromkeys(note.rstrip(".") for note in rows["note"] if note), most=3)
        yield f"{what} {listing(places, most=3)}{f': {causes}' if causes else ''}."


def training_name(model: str, variant: str, fold: int, seed: int) -> str:
    return f"{model} ({'' if variant == 'default' else f'variant {variant}, '}fold {fold}, seed {seed})"
