"""Training curves (the paper's Figure 3)."""

from __future__ import annotations

import pandas as pd

from fedmolar_analysis.plots.training import training_curves
from fedmolar_analysis.render.document import Figure, Section
from fedmolar_analysis.render.style import Palette, arm_of
from fedmolar_analysis.roles import LOCAL, Roles


def training_section(history: pd.DataFrame, roles: Roles) -> Section:
    """`history` is one variant, fold and seed of training/history.csv."""
    if history.empty:
        return Section("Training", [])
    history = history.assign(arm=history["model"].map(arm_of))
    present = set(history["arm"])
    rows = {arm: [arm] for arm in (LOCAL, roles.primary, roles.centralized) if arm is not None and arm in present}
    if others := sorted(present - set(rows)):
        rows["other arms" if len(others) > 1 else others[0]] = others
    caption = (
        "Training curves on shared axes. Thin lines are sites, and thick lines their unweighted mean. A federated "
        "model is validated after each aggregation. Accuracy is at a probability of 0.5; test data plays no part."
    )
    figure = training_curves(history, rows, Palette([*roles.models, *present]))
    return Section("Training", [Figure(figure, "training-curves", caption)])
