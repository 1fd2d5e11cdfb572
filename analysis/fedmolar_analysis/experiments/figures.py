"""The leaderboard as a picture."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedmolar_analysis.experiments.folds import mean_auc, of_seed, seeds_of
from fedmolar_analysis.experiments.leaderboard import from_centralized
from fedmolar_analysis.experiments.study import Entry, Study
from fedmolar_analysis.plots.parts import GUIDE, intervals, limit_to_aucs, name_rows
from fedmolar_analysis.render.style import INK, MUTED, Palette, new_figure, styled


def palette_of(study: Study) -> Palette:
    return Palette(entry.arm for entry in (*study.ranked, *study.site_left_out))


@styled
def ranking_figure(study: Study, entries: Sequence[Entry], margin: float) -> Figure:
    """Test AUCs in the order given, with a tick for each seed, beside the differences from centralized."""
    palette, differences = palette_of(study), [from_centralized(entry, study)[1] for entry in entries]
    compared = any(difference.value is not None for difference in differences)
    figure = new_figure(1.2 + 0.22 * max(len(entries), 3), 7.2 if compared else 5)
    left, *right = figure.subplots(1, 1 + compared, squeeze=False)[0]
    guides = {}
    for row, entry in enumerate(entries):
        intervals(left, [mean_auc(entry.test)], [row], entry.arm, palette)
        if len(seeds := seeds_of(entry.test)) > 1:
            each = [auc for seed in seeds if (auc := mean_auc(of_seed(entry.test, seed)).value) is not None]
            (guides["one seed"],) = left.plot(each, [row + 0.3] * len(each), "|", color=MUTED, markersize=4)
    name_rows(left, [entry.name + " *" * entry.personalised for entry in entries], 34)
    limit_to_aucs(left)
    left.set(xlabel="Test AUC")
    for axes in right:
        for row, (entry, difference) in enumerate(zip(entries, differences, strict=True)):
            intervals(axes, [difference], [row], entry.arm, palette)
        name_rows(axes, [""] * len(entries))
        axes.axvline(0, **GUIDE)
        guides["margin"] = axes.axvline(-margin, color=INK, linestyle="--", linewidth=0.9)
        axes.locator_params(axis="x", nbins=5)
        axes.set(xlabel="Minus centralized AUC")
    for axes in (left, *right):
        for row in range(0, len(entries), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    if any(entry.personalised for entry in entries):
        guides["* each site's own model"] = Line2D([], [], linestyle="")
    if guides:
        palette.legend(figure, [], extra=guides)
    return figure
