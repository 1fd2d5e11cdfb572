"""The leaderboard as a picture."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedmolar_analysis.plots.parts import GUIDE, intervals, limit_to_aucs, name_rows, stripe
from fedmolar_analysis.render.style import INK, MUTED, Palette, new_figure, styled
from fedmolar_analysis.results.ranking import Entry, from_centralized


@styled
def ranking_figure(entries: Sequence[Entry], ranked: Sequence[Entry], margin: float) -> Figure:
    """Test AUCs in the order given, with a tick for each seed, beside the differences from centralized."""
    palette = Palette(entry.arm for entry in ranked)
    differences = [from_centralized(entry, ranked)[1] for entry in entries]
    compared = any(difference.value is not None for difference in differences)
    figure = new_figure(1.2 + 0.22 * max(len(entries), 3), 7.2 if compared else 5)
    left, *right = figure.subplots(1, 1 + compared, squeeze=False)[0]
    guides = {}
    for row, entry in enumerate(entries):
        intervals(left, [entry.auc()], [row], entry.arm, palette)
        if len(seeds := entry.by_seed.values()) > 1:
            each = [auc for seed in seeds if (auc := seed.auc().value) is not None]
            (guides["one seed"],) = left.plot(each, [row + 0.3] * len(each), "|", color=MUTED, markersize=4)
    name_rows(left, [f"{entry.name} *" if entry.personalised else entry.name for entry in entries], 34)
    limit_to_aucs(left)
    left.set(xlabel="Test AUC" if entries[0].pools else "Mean test AUC within sites")
    for axes in right:
        for row, (entry, difference) in enumerate(zip(entries, differences, strict=True)):
            intervals(axes, [difference], [row], entry.arm, palette)
        name_rows(axes, [""] * len(entries))
        axes.axvline(0, **GUIDE)
        guides["margin"] = axes.axvline(-margin, color=INK, linestyle="--", linewidth=0.9)
        axes.locator_params(axis="x", nbins=5)
        axes.set(xlabel="Minus centralized AUC")
    for axes in (left, *right):
        stripe(axes, len(entries))
    if any(entry.personalised for entry in entries):
        guides["* each site's own model"] = Line2D([], [], linestyle="")
    if guides:
        palette.legend(figure, [], extra=guides)
    return figure
