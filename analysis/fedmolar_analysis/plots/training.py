"""Training over time: each arm's curves by epoch, and each site's signals by round."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fedmolar_analysis.render.style import Palette, new_figure, shorten, styled

PANELS = {
    "train_loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_accuracy": "Validation accuracy",
    "update_norm": "Update norm",
    "cosine_to_others": "Cosine to the other sites",
    "cosine_to_aggregate": "Cosine to the aggregate",
}
# Paul Tol's muted scheme. These lines are sites of one arm, so they do not take the arms' colours.
_COLOURS = ("#332288", "#CC6677", "#44AA99", "#999933", "#882255", "#88CCEE", "#117733", "#DDCC77")
_MARKERS = "os^Dv<>P"
_UNNAMED: dict[str, Any] = {"color": "#b5b5b5", "linewidth": 0.7, "marker": ".", "markersize": 2, "zorder": 1}
_MOST_MARKED_ROUNDS = 20
_MEASURES = dict(list(PANELS.items())[:3])
_Lines = list[tuple[pd.Series, dict[str, Any]]]


@styled
def training_curves(history: pd.DataFrame, rows: Mapping[str, Sequence[str]], palette: Palette) -> Figure:
    """Return a figure of `history`, which has the column `arm`, on shared axes and in the arms' `palette`.

    `rows` names the arms in each row of panels. A row of one arm also shows its sites.
    """
    # Guessing gives 0.69. An arm that diverged runs off its panels, rather than flatten the others' curves.
    highest_loss = history[["train_loss", "validation_loss"]].where(lambda loss: loss < 10, 0).to_numpy().max()
    panels = [
        (
            [line for arm in arms for line in _arm_lines(history, measure, arm, palette, with_sites=len(arms) == 1)],
            {
                "title": "" if row else title,
                "ylabel": "" if column else shorten(name, 18),
                "ylim": (0, 1.02 if measure == "validation_accuracy" else 1.05 * highest_loss or 1),
            },
        )
        for row, (name, arms) in enumerate(rows.items())
        for column, (measure, title) in enumerate(_MEASURES.items())
    ]
    figure = _three_a_row(panels, "Epoch")
    if crowded := [arm for arms in rows.values() if len(arms) > 1 for arm in arms]:
        palette.legend(figure, crowded)
    return figure


def _arm_lines(history: pd.DataFrame, measure: str, arm: str, palette: Palette, with_sites: bool) -> _Lines:
    curves = history[history["arm"] == arm].dropna(subset=measure).pivot_table(measure, "epoch", "site")
    thin = {"color": palette.colour(arm), "linewidth": 0.6, "alpha": 0.4, "marker": "." if len(curves) == 1 else ""}
    thick = {"color": palette.colour(arm), "linestyle": palette.dash(arm), "marker": "." if len(curves) <= 15 else ""}
    return [*((curve.dropna(), thin) for _, curve in curves.items() if with_sites), (curves.mean(axis=1), thick)]


@styled
def signals_figure(signals: pd.DataFrame, flagged: Sequence[str]) -> Figure:
    """Return a figure of one training's `signals` by round. Past eight sites, only the `flagged` are told apart."""
    sites = {site: rows.set_index("round").sort_index() for site, rows in signals.groupby("site", sort=False)}
    named = [site for site in sites if len(sites) <= len(_COLOURS) or site in flagged][: len(_COLOURS)]
    looks = {site: _look(place, site in flagged, signals["round"].nunique()) for place, site in enumerate(named)}
    panels = [
        (
            [(rows[signal].astype(float), looks.get(site, _UNNAMED)) for site, rows in sites.items()],
            {"title": title} if signals[signal].notna().any() else {"title": f"{title}: none", "yticks": []},
        )
        for signal, title in PANELS.items()
    ]
    labels = {f"{shorten(site, 16)}{' (flagged)' if site in flagged else ''}": look for site, look in looks.items()}
    if len(named) < len(sites):
        labels[f"{len(sites) - len(named)} {'other ' if named else ''}sites"] = _UNNAMED
    figure = _three_a_row(panels, "Round")
    Palette([]).legend(figure, [], extra={label: Line2D([], [], **look) for label, look in labels.items()})
    return figure


def _three_a_row(panels: Sequence[tuple[_Lines, Mapping[str, Any]]], step: str) -> Figure:
    """Each panel is its lines, and the properties of its axes."""
    figure = new_figure(0.9 + 0.5 * len(panels))
    for axes, (lines, properties) in zip(figure.subplots(len(panels) // 3, 3, sharex=True).flat, panels, strict=True):
        for values, look in lines:
            axes.plot(values, **look)
        axes.set(xlabel=step if axes.get_subplotspec().is_last_row() else "", **properties)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.grid(axis="y")
    return figure


def _look(place: int, flagged: bool, rounds: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[place],
        "linewidth": 2.2 if flagged else 1,
        "zorder": 3 if flagged else 2,
        "marker": _MARKERS[place],
        "markersize": (4.5 if flagged else 3) if rounds <= _MOST_MARKED_ROUNDS else 1.5,
    }
