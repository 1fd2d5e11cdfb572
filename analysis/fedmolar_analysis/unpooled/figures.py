"""Figures from the sites' messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedmolar_analysis.plots.forests import grouped_forest
from fedmolar_analysis.plots.parts import GUIDE
from fedmolar_analysis.render.style import INK, Palette, new_figure, shorten, styled
from fedmolar_analysis.render.wording import count, number
from fedmolar_analysis.roles import LOCAL, home_of
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.unpooled.evidence import Evidence
from fedmolar_analysis.unpooled.j_curves import ACROSS_SITES, choose, j_curve
from fedmolar_analysis.unpooled.pooled import Pooled
from fedmolar_analysis.unpooled.summaries import CANDIDATES

_J_LINES = {"mean_j": ("mean", "-"), "median_j": ("median", "--"), "worst_j": ("worst site", ":")}
_SITE_LINE = "#bdbdbd"


def site_forest(evidence: Evidence, arms: Sequence[str], sites: Sequence[str]) -> Figure:
    """The given sites' test AUCs, then the mean over all sites, then the pooled AUC where there is one."""
    primary, absent = evidence.roles.primary, Estimate(None)
    pooled = evidence.pooled is not None

    def rows(by_site: Mapping[str, Estimate], mean: Estimate, overall: Estimate) -> list[Estimate]:
        return [*(by_site.get(site, absent) for site in sites), mean, *[overall] * pooled]

    aucs = {arm: rows(evidence.aucs(arm), evidence.mean_auc(arm), evidence.pooled_auc(arm)) for arm in arms}
    differences = None
    if primary is not None and LOCAL in arms:
        by_site = evidence.differences(primary, LOCAL)
        differences = primary, rows(by_site, evidence.mean_difference(primary, LOCAL), absent)
    names = [*sites, "Mean within sites"]
    if evidence.pooled is not None:
        names.append(f"Pooled, {count(len(evidence.pooled.sites), 'site')}")
    return grouped_forest(names, aucs, Palette(evidence.roles.models), differences)


@styled
def pooled_roc(pooled: Pooled, palette: Palette) -> Figure:
    figure = new_figure(3.3, 5.6)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], **GUIDE)
    lines = {}
    for model in pooled.models:
        (line,) = axes.plot(*pooled.roc_curve(model), **palette.line(model))
        lines["local models" if home_of(model) else f"{shorten(model)}, AUC {number(pooled.auc(model).value)}"] = line
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    figure.legend(lines.values(), [f" {label}" for label in lines], loc="outside right center")
    return figure


@styled
def j_curves(by_site: Mapping[str, np.ndarray], colour: str) -> Figure:
    """One model's J at each site, and the three ways to combine them. A dot marks each rule's threshold."""
    curves = [curve for curve in map(j_curve, by_site.values()) if curve is not None]
    figure = new_figure(2.9, 5.6)
    axes = figure.subplots()
    axes.plot(CANDIDATES, np.transpose(curves), color=_SITE_LINE, linewidth=0.7)
    handles = {"one site": Line2D([], [], color=_SITE_LINE, linewidth=0.7)}
    for rule, (label, dash) in _J_LINES.items():
        combined, place = ACROSS_SITES[rule](curves, axis=0), choose(by_site, rule, 1).place
        ink = colour if rule == "mean_j" else INK
        (handles[label],) = axes.plot(CANDIDATES, combined, color=ink, linestyle=dash)
        if place is not None:
            axes.plot(CANDIDATES[place], combined[place], "o", color=ink, markeredgecolor="white", ms=6)
    axes.set(xlabel="Threshold on the logit", ylabel="Youden's J")
    axes.grid(axis="y")
    Palette([]).legend(figure, [], extra=handles)
    return figure
