"""AUCs and their differences, as points with intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedmolar_analysis.plots.parts import GUIDE, intervals, limit_to_aucs, name_rows, stripe
from fedmolar_analysis.render.style import INK, MUTED, Palette, new_figure, shorten, styled
from fedmolar_analysis.results.hypotheses import Hypotheses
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
    """Each arm's AUC and each `local` model's, beside the differences that answer the question."""
    verdicts = found and (found.home or found.away_mean or found.pooling)
    figure = new_figure(max(1.9, 1.0 + 0.2 * len(aucs)), 7.2 if verdicts else 4.5)
    left, *right = figure.subplots(1, 2 if verdicts else 1, squeeze=False)[0]
    for row, (arm, auc) in enumerate(aucs.items()):
        intervals(left, [auc], [row], arm, palette)
    names = ["local (mean)" if arm == LOCAL else arm for arm in aucs]
    if LOCAL in aucs:
        names.append("local (each)")
        each = np.array([auc.value for auc in local], float)
        left.plot(each, np.full(len(each), len(aucs)), "|", color=palette.colour(LOCAL), markersize=7)
    name_rows(left, names)
    limit_to_aucs(left)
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
    intervals(axes, list(rows.values()), range(len(rows)), found.arm, palette)
    name_rows(axes, [f"minus {name}" for name in rows])
    axes.axvline(0, **GUIDE)
    axes.margins(x=0.12)
    axes.locator_params(axis="x", nbins=5)
    axes.set(title=f"{shorten(found.arm, 12)} against the others", xlabel="Difference in AUC")


@styled
def grouped_forest(
    groups: Sequence[str],
    aucs: Mapping[str, Sequence[Estimate]],
    palette: Palette,
    differences: tuple[str, Sequence[Estimate]] | None = None,
) -> Figure:
    """A row for each site or subgroup and a point for each arm; optionally one arm's difference from local."""
    figure = new_figure(1.15 + len(groups) * (0.34 if len(groups) <= 16 else 0.23))
    ratios = [3, 2] if differences else [1]
    left, *right = figure.subplots(1, len(ratios), squeeze=False, width_ratios=ratios)[0]
    rows = np.arange(len(groups))
    for place, (arm, estimates) in enumerate(aucs.items()):
        intervals(left, estimates, list(rows + 0.25 * (place - (len(aucs) - 1) / 2)), arm, palette)
    name_rows(left, groups, 36)
    limit_to_aucs(left)
    left.set(xlabel="Test AUC")
    if differences:
        intervals(right[0], differences[1], list(rows), differences[0], palette)
        name_rows(right[0], [""] * len(groups))
        right[0].axvline(0, **GUIDE)
        right[0].locator_params(axis="x", nbins=5)
        right[0].set(xlabel="Federated minus local AUC")
    for axes in (left, *right):
        stripe(axes, len(groups))
    palette.legend(figure, aucs, markers=True)
    return figure
