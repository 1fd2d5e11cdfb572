"""Training curves (the paper's Figure 3)."""

from __future__ import annotations

import math

import pandas as pd

from fedmolar_analysis.evidence.protocol import KEY
from fedmolar_analysis.plots.training import training_curves
from fedmolar_analysis.render.document import Figure, Section
from fedmolar_analysis.render.style import Palette, arm_of
from fedmolar_analysis.render.wording import listing
from fedmolar_analysis.roles import DEFAULT, LOCAL, Roles

# A model that guesses has a loss of 0.69. One that overfits may reach 5, and an early spike may pass.
_LAST_LOSS, _ANY_LOSS = 20, 1e4


def divergence(history: pd.DataFrame | None) -> str:
    """A sentence on the models whose loss blew up, from a run's training/history.csv, or ""."""
    if history is None or history.empty:
        return ""
    losses = history.sort_values("epoch").groupby(["model", *KEY, "site"])[["train_loss", "validation_loss"]]
    last, peak = losses.last().max(axis=1), losses.max().max(axis=1)
    if (peaks := peak[(last > _LAST_LOSS) | (peak > _ANY_LOSS)]).empty:
        return ""
    names = (model if variant == DEFAULT else f"{model} ({variant})" for model, variant, *_ in peaks.index)
    reached = f"reached {peaks.max():.2g}" if math.isfinite(peaks.max()) else "overflowed"
    return (
        f"Training diverged for {listing(dict.fromkeys(names), 5)}: the loss {reached}, where guessing gives 0.69. "
        "Those results say nothing about the method. Lower train.lr and run again."
    )


def training_section(history: pd.DataFrame, roles: Roles, name: str = "") -> Section:
    """`history` is one variant, fold and seed of training/history.csv, and `name` says which, if there are more."""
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
    if name:
        caption += f" These are of {name}."
    figure = training_curves(history, rows, Palette([*roles.models, *present]))
    return Section("Training", [Figure(figure, "training-curves", caption)])
