"""AUCs and their differences, as points with intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedmolar_analysis.plots.parts import GUIDE
from fedmolar_analysis.render.style import INK, MUTED, Palette, new_figure, shorten, styled
from fedmolar_analysis.results.hypotheses import Hypotheses
from fedmolar_analysis.results.ranking import Entry, from_centralized
from fedmolar_analysis.roles import LOCAL
from fedmolar_analysis.stats.estimates import Estimate


@styled
def answer_figure(
    title: str,
    aucs: Mapping[str, Estimate],
    local: Sequence[Estimate],
    found: Hypotheses | None,
    margin: float,
    palette: Palette,
) -> Figure:
    """Return the figure of the first screen: AUCs beside the differences that answer the study's question.

    Args:
        title: What the AUCs are of.
        aucs: By arm.
        local: Each local model's AUC.
        found: The verdicts on the federated arm, if there is one.
        margin: That of non-inferiority.
        palette: The arms' looks.
    """
    verdicts = found and (found.home or found.away_mean or found.pooling)
    figure = new_figure(max(1.9, 1.0 + 0.2 * len(aucs)), 7.2 if verdicts else 4.5)
    left, *right = figure.subplots(1, 2 if verdicts else 1, squeeze=False)[0]
    for row, (arm, auc) in enumerate(aucs.items()):
        _intervals(left, [auc], [row], arm, palette)
    names = ["local (mean)" if arm == LOCAL else arm for arm in aucs]
    if LOCAL in aucs:
        names.append("local (each)")
        each = np.array([auc.value for auc in local], float)
        left.plot(each, np.full(len(each), len(aucs)), "|", color=palette.colour(LOCAL), markersize=7)
    _name_rows(left, names)
    _limit_to_aucs(left)
    left.set(title=title, xlabel="AUC")
    if found and verdicts:
        _differences(right[0], found, margin, palette)
    return figure


def _differences(axes: Axes, found: Hypotheses, margin: float, palette: Palette) -> None:
    verdicts = {"local, at home": found.home, "local, away": found.away_mean, "centralized": found.pooling}
    rows = {name: verdict.estimate for name, verdict in verdicts.items() if verdict}
    if (gap := rows.get("centralized")) is not None:
        # Turned round, so that right is good for the federated model in every row.
        rows["centralized"] = Estimate(None if gap.value is None else -gap.value, gap.variance)
        axes.vlines(-margin, len(rows) - 1.4, len(rows) - 0.5, INK, "--", linewidth=0.9)
        axes.text(-margin, len(rows) - 1.42, "margin", ha="center", va="bottom", color=MUTED, fontsize=7)
    _intervals(axes, list(rows.values()), range(len(rows)), found.arm, palette)
    _difference_panel(axes, [f"minus {name}" for name in rows], "Difference in AUC")
    axes.set(title=f"{shorten(found.arm, 12)} against the others", xmargin=0.12)


@styled
def grouped_forest(
    groups: Sequence[str],
    aucs: Mapping[str, Sequence[Estimate]],
    palette: Palette,
    differences: tuple[str, Sequence[Estimate]] | None = None,
) -> Figure:
    """Return a figure with a row for each of `groups`, and a point for each arm's `aucs` in it.

    `differences` names one arm and gives its difference from local in each row, for a second panel.
    """
    figure = new_figure(1.15 + len(groups) * (0.34 if len(groups) <= 16 else 0.23))
    ratios = [3, 2] if differences else [1]
    left, *right = figure.subplots(1, len(ratios), squeeze=False, width_ratios=ratios)[0]
    rows = np.arange(len(groups))
    for place, (arm, estimates) in enumerate(aucs.items()):
        _intervals(left, estimates, list(rows + 0.25 * (place - (len(aucs) - 1) / 2)), arm, palette)
    _name_rows(left, groups, 36)
    _limit_to_aucs(left)
    left.set(xlabel="Test AUC")
    if differences:
        _intervals(right[0], differences[1], list(rows), differences[0], palette)
        _difference_panel(right[0], [""] * len(groups), "Federated minus local AUC")
    for axes in (left, *right):
        _stripe(axes, len(groups))
    palette.legend(figure, aucs, markers=True)
    return figure


@styled
def ranking_figure(entries: Sequence[Entry], ranked: Sequence[Entry], margin: float) -> Figure:
    """Return a figure of the test AUCs of `entries`, with a tick for each seed.

    Beside them are the differences from the centralized arm among all that are `ranked`, and the `margin`.
    """
    palette = Palette(entry.arm for entry in ranked)
    differences = [from_centralized(entry, ranked)[1] for entry in entries]
    compared = any(difference.value is not None for difference in differences)
    figure = new_figure(1.2 + 0.22 * max(len(entries), 3), 7.2 if compared else 5)
    left, *right = figure.subplots(1, 1 + compared, squeeze=False)[0]
    guides = {}
    for row, entry in enumerate(entries):
        _intervals(left, [entry.auc()], [row], entry.arm, palette)
        if len(seeds := entry.by_seed.values()) > 1:
            each = [auc for seed in seeds if (auc := seed.auc().value) is not None]
            (guides["one seed"],) = left.plot(each, [row + 0.3] * len(each), "|", color=MUTED, markersize=4)
    _name_rows(left, [f"{entry.name} *" if entry.personalised else entry.name for entry in entries], 34)
    _limit_to_aucs(left)
    left.set(xlabel="Test AUC" if entries[0].pools else "Mean test AUC within sites")
    for axes in right:
        for row, (entry, difference) in enumerate(zip(entries, differences, strict=True)):
            _intervals(axes, [difference], [row], entry.arm, palette)
        _difference_panel(axes, [""] * len(entries), "Minus centralized AUC")
        guides["margin"] = axes.axvline(-margin, color=INK, linestyle="--", linewidth=0.9)
    for axes in (left, *right):
        _stripe(axes, len(entries))
    if any(entry.personalised for entry in entries):
        guides["* each site's own model"] = Line2D([], [], linestyle="")
    if guides:
        palette.legend(figure, [], extra=guides)
    return figure


def _intervals(axes: Axes, estimates: Sequence[Estimate], rows: Sequence[float], model: str, palette: Palette) -> None:
    """Draw `estimates` on their `rows` with 95% intervals, in a `model`'s colour. One with no interval is hollow."""
    values, lows, highs = (np.array([getattr(e, name) for e in estimates], float) for name in ("value", "low", "high"))
    colour, marker, heights, bounded = palette.colour(model), palette.marker(model), np.array(rows), ~np.isnan(lows)
    axes.hlines(heights[bounded], lows[bounded], highs[bounded], colour, linewidth=1.3)
    for chosen, face in ((bounded, colour), (~bounded & ~np.isnan(values), "white")):
        if chosen.any():
            axes.plot(values[chosen], heights[chosen], marker, color=colour, mfc=face, ms=4.5, clip_on=False, zorder=3)


def _name_rows(axes: Axes, names: Sequence[str], length: int = 24) -> None:
    """One row a name, from the top down."""
    axes.set_yticks(range(len(names)), [shorten(name, length) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def _stripe(axes: Axes, rows: int) -> None:
    for row in range(0, rows, 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)


def _limit_to_aucs(axes: Axes) -> None:
    """Chance is marked where it is near. Far away, it would squeeze the intervals out of sight."""
    if axes.get_xlim()[0] < 0.65:
        axes.axvline(0.5, **GUIDE)
    low, high = axes.get_xlim()
    axes.set_xlim(max(low, 0), min(max(high, 0.6), 1))
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5])


def _difference_panel(axes: Axes, names: Sequence[str], label: str) -> None:
    _name_rows(axes, names)
    axes.axvline(0, **GUIDE)
    axes.locator_params(axis="x", nbins=5)
    axes.set(xlabel=label)
