"""Scores that may not be the positive class's. Their AUC would be a confident wrong answer."""

from __future__ import annotations

import re

import pandas as pd

from fedmolar.data.tables.reading import InputTable
from fedmolar.errors import InputError

_DECISION = re.compile(r"pred|decision|y_?hat|top_?1")


def check_meaning(table: InputTable, column: str, model: str, scores: pd.Series) -> None:
    """Many classifiers write the probability of whichever class they chose, which is never below a half."""
    if not (scores.between(0.5, 1).all() or scores.between(50, 100).all()):
        return
    title, remedy = table.titles[column], "Give the positive class's: 1 minus it where the decision is negative."
    decisions = [name for name in table.cells if name != column and _DECISION.search(name)]
    groups = {name: scores.groupby(table.cells[name]).agg(["min", "max"]) for name in decisions}
    groups = {name: ends for name, ends in groups.items() if len(ends) == 2}
    # A threshold on the positive class's probability would part the two decisions' scores.
    if groups and all(ends["min"].max() < ends["max"].min() for ends in groups.values()):
        raise InputError(
            f"{table.path}: {title} is never below a half, whatever {table.listed(groups)} decides, so it is the "
            f"probability of the class that was chosen. {remedy}"
        )
    if not groups:
        table.warnings.append(
            f"{table.path}: {model}'s {title} is never below a half. If it is the probability of the class that was "
            f"chosen, the AUC is wrong. {remedy}"
        )
