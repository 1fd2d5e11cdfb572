"""Made-up training/history.csv, updates.csv and similarity.csv of a like-for-like federation."""

from itertools import combinations

import numpy as np
import pandas as pd


def federation(sites=8, rounds=4, seed=0, model="fedavg"):
    rng, names = np.random.default_rng(seed), [f"site-{place + 1}" for place in range(sites)]
    key = {"model": model, "variant": "default", "fold": 0, "seed": seed}
    history, updates, similarity = [], [], []
    for round in range(1, rounds + 1):
        for site in names:
            at = key | {"site": site, "round": round}
            loss = 0.3 + 0.4 / round + rng.normal(0, 0.02)
            scores = {"validation_loss": loss + rng.normal(0.05, 0.05), "validation_accuracy": rng.normal(0.75, 0.05)}
            history.append(at | {"epoch": 2 * round - 1, "train_loss": loss})
            history.append(
                at | {"epoch": 2 * round, "train_loss": loss - 0.05, **scores, "validation_auc": rng.normal(0.8, 0.05)}
            )
            angles = {"cosine_to_aggregate": rng.normal(0.6, 0.03), "cosine_to_others": rng.normal(0.3, 0.02)}
            updates.append(
                at | {"status": "ok", "note": "", "weight": 1 / sites, "update_norm": rng.normal(2, 0.1), **angles}
            )
        for first, second in combinations(names, 2):
            similarity.append(key | {"round": round, "first": first, "second": second, "cosine": rng.normal(0.3, 0.05)})
    return pd.DataFrame(history), pd.DataFrame(updates), pd.DataFrame(similarity)


def change(table, site, **values):
    table.loc[table["site"] == site, list(values)] = list(values.values())
