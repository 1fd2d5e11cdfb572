"""Reliability plots, decision curves and the sites' J-curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedmolar_analysis.evidence.samples import CaseSample
from fedmolar_analysis.render.style import GUIDE, INK, MUTED, Palette, new_figure, shorten, styled
from fedmolar_analysis.results.probabilities import REFER_ALL, REFER_NONE
from fedmolar_analysis.roles import home_of
from fedmolar_analysis.stats.calibration import reliability_groups
from fedmolar_analysis.stats.thresholds import ACROSS_SITES, ThresholdCounts, proportion_interval

_POLICIES: dict[str, dict[str, Any]] = {
    REFER_ALL: {"color": MUTED, "linestyle": "--"},
    REFER_NONE: {"color": INK, "linewidth": 0.8},
}


@styled
def reliability(sample: CaseSample, probabilities: Mapping[str, Mapping[str, np.ndarray]], palette: Palette) -> Figure:
    """Return a figure of predicted against observed risk in `sample`. `probabilities` are by model, then by scaling."""
    titles = {"raw": "As trained", "platt": "After Platt scaling"}
    scalings = [scaling for scaling in titles if any(scaling in found for found in probabilities.values())]
    figure = new_figure(3.5, 3.5 * len(scalings))
    groups = int(np.clip(len(sample.labels) // 30, 3, 10))
    for axes, scaling in zip(figure.subplots(1, len(scalings), squeeze=False)[0], scalings, strict=True):
        axes.plot([0, 1], [0, 1], **GUIDE)
        for model, values in ((model, found[scaling]) for model, found in probabilities.items() if scaling in found):
            masks = reliability_groups(values, groups)
            predicted, observed = ([column[mask].mean() for mask in masks] for column in (values, sample.labels))
            local = home_of(model) is not None
            size = 2 if local else 5 if model == "centralized" else 3.5
            axes.plot(predicted, observed, marker=palette.marker(model), markersize=size, **palette.line(model))
            if not local:
                patients = [None if sample.patients is None else sample.patients[mask] for mask in masks]
                limits = np.array([*map(proportion_interval, (sample.labels[mask] for mask in masks), patients)])
                axes.vlines(predicted, *limits.T, palette.colour(model), linewidth=0.7, zorder=3)
        axes.set(
            title=titles[scaling],
            xlabel="Predicted probability",
            ylabel="Observed share positive",
            xlim=(-0.02, 1.02),
            ylim=(-0.02, 1.02),
        )
    palette.legend(figure, probabilities)
    return figure


@styled
def decision_curves(curves: pd.DataFrame, palette: Palette, avoided: str, missed: str) -> Figure:
    """Return a figure of the net benefit in `curves`, beside the cases `avoided` and `missed`, which name its axes."""
    figure = new_figure(3.3)
    benefit, trade = figure.subplots(1, 2)
    for model, rows in curves.groupby("model", sort=False):
        look = _POLICIES.get(model) or palette.line(model)
        benefit.plot(rows["risk"], rows["net_benefit"], **look)
        if model not in _POLICIES:
            trade.plot(rows["avoided_per_100"], rows["missed_per_100"], **look)
    positives = max(curves["missed_per_100"].max(), 1)
    trade.plot([0, 100], [0, positives], **GUIDE)
    benefit.set(
        title="Decision curve",
        xlabel="Risk at which a case is referred",
        ylabel="Net benefit",
        xlim=(0, curves["risk"].max()),
        ylim=(-0.002 * positives, 0.0108 * positives),
    )
    trade.set(title="Per 100 cases", xlabel=avoided, ylabel=shorten(missed, 40), xlim=(0, 100))
    palette.legend(
        figure,
        [model for model in curves["model"].unique() if model not in _POLICIES],
        extra={name.strip("()"): Line2D([], [], **look) for name, look in _POLICIES.items()},
    )
    return figure


@styled
def j_curves(
    counts: ThresholdCounts, chosen: Mapping[str, float | None], colour: str, thresholds: np.ndarray, scale: str
) -> Figure:
    """Return a figure of Youden's J at every threshold: each site's, and their mean, median and lowest.

    Args:
        counts: Each site's calls at each candidate threshold.
        chosen: The threshold, if any, of `mean_j`, `median_j` and `worst_j`.
        colour: The model's.
        thresholds: The candidates as they are shown.
        scale: What they are shown in.
    """
    peaks = {rule: np.searchsorted(counts.candidates, value) for rule, value in chosen.items() if value is not None}
    kept = np.union1d(np.linspace(0, len(counts.candidates) - 1, 400).round(), list(peaks.values())).astype(int)
    figure = new_figure(2.7, 5.4)
    axes = figure.subplots()
    lines = axes.plot(thresholds[kept], counts.j_curves.T[kept], color="#c4c4c4", linewidth=0.6, drawstyle="steps-pre")
    lines[0].set_label("each site")
    for (rule, summarise), dash in zip(ACROSS_SITES.items(), ("-", "--", ":"), strict=True):
        j, label = summarise(counts.j_curves, axis=0), rule.removesuffix("_j")
        axes.plot(thresholds[kept], j[kept], color=colour, linestyle=dash, drawstyle="steps-pre", label=label)
        if rule in peaks:
            axes.plot(thresholds[peaks[rule]], j[peaks[rule]], "o", color=INK, zorder=4)
    axes.set(xlabel=scale, ylabel="Youden's J")
    figure.legend(loc="outside right center")
    return figure
