"""Agreement between raters: Cohen's kappa with quadratic weights."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd

from fedmolar_analysis.stats.estimates import Estimate


def quadratic_kappa(first: np.ndarray, second: np.ndarray, categories: int, ordered: bool = True) -> Estimate:
    """Return kappa between two raters, with the variance of Fleiss, Cohen and Everitt (1969).

    The ratings `first` and `second` are numbered from 0 to `categories` - 1. Unless those are `ordered`, every
    disagreement weighs alike.
    """
    if not len(first):
        return Estimate.missing("the two rated no image in common")
    if np.ptp(np.concatenate([first, second])) == 0:
        return Estimate.missing("both raters used one and the same category, so there is no kappa")
    shares = np.bincount(first * categories + second, minlength=categories**2).reshape(categories, -1) / len(first)
    steps = np.arange(categories)
    weights = 1 - np.subtract.outer(steps, steps) ** 2 / (categories - 1) ** 2 if ordered else np.eye(categories)
    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    chance = rows @ weights @ columns
    kappa = (np.sum(weights * shares) - chance) / (1 - chance)
    terms = weights - np.add.outer(weights @ columns, rows @ weights) * (1 - kappa)
    variance = np.sum(shares * (terms - np.sum(shares * terms)) ** 2) / (len(first) * (1 - chance) ** 2)
    return Estimate(float(kappa), float(variance), bounds=(-1.0, 1.0))


def pairwise_kappas(ratings: pd.DataFrame, categories: int, ordered: bool = True) -> pd.DataFrame:
    """Return a row with the kappa of each pair of raters, on the images that both rated, weighted if `ordered`.

    `ratings` has a column for each rater, numbered from 0 to `categories` - 1, with -1 for no rating.
    """
    rows = []
    for first, second in combinations(ratings, 2):
        one, other = ratings[first].to_numpy(), ratings[second].to_numpy()
        both = (one >= 0) & (other >= 0)
        kappa = quadratic_kappa(one[both], other[both], categories, ordered)
        rows.append((first, second, kappa.value, kappa.low, kappa.high, int(both.sum()), kappa.note))
    table = pd.DataFrame(rows, columns=["first", "second", "kappa", "low", "high", "n", "note"])
    return table.astype(dict.fromkeys(["kappa", "low", "high"], float))
