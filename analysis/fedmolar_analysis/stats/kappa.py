"""Agreement between raters: Cohen's kappa with quadratic weights."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any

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


def rated_pairs(ratings: pd.DataFrame) -> Iterator[tuple[Any, Any, np.ndarray, np.ndarray]]:
    """Yield each two raters, and then the ratings of either on the images that both rated.

    `ratings` has a column for each rater, of categories numbered from 0, with -1 for no rating.
    """
    for first, second in combinations(ratings, 2):
        both = ratings[(ratings[first] >= 0) & (ratings[second] >= 0)]
        yield first, second, both[first].to_numpy(), both[second].to_numpy()
