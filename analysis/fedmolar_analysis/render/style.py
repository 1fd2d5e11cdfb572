"""One look for every figure. Decorate a function that draws with `@styled`, and start from `new_figure`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

PAGE_WIDTH = 7.2  # Inches: two columns of a journal.
INK, MUTED = "#1a1a1a", "#666666"
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.7, "linestyle": ":", "zorder": 1}
_RESERVED = {"local": ("#009E73", "^", "-"), "centralized": ("#0072B2", "s", "-")}
# Okabe and Ito's and Paul Tol's colours. No 18 stay apart for every reader, so markers and dashes differ too.
_COLOURS = (
    "#D55E00",
    "#AA4499",
    "#E69F00",
    "#332288",
    "#56B4E9",
    "#882255",
    "#999933",
    "#000000",
    "#CC6677",
    "#117733",
    "#EE3377",
    "#44AA99",
    "#997700",
    "#6699CC",
    "#663333",
    "#777777",
)
_MARKERS = "oDvPX<>h*"
# Centralized is solid and lies below, so it shows through the gaps of a federated model that equals it.
_DASHES = ("--", "-.", ":", "-")
_RC: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 8,
    "font.family": "DejaVu Sans",  # In one weight, since each PDF takes a tenth of a second to embed a font.
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # A fixed place spares a slow search on every draw.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ebebeb",
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "figure.facecolor": "white",
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
}
_Item = TypeVar("_Item")


# Runs a function that draws under the report's style, in which text is never parsed as mathematics.
styled = matplotlib.rc_context(_RC)


def new_figure(height: float, width: float = PAGE_WIDTH, constrained: bool = True) -> Figure:
    """Return a figure of this `height` and `width` in inches. A `constrained` one is laid out when it is saved."""
    return Figure(figsize=(width, height), layout="constrained" if constrained else None)


def pages(items: Sequence[_Item], size: int) -> list[tuple[str, Sequence[_Item]]]:
    """Return `items` in parts of `size` that each fit a printed page, with the suffix of each part's file name."""
    parts = [items[start : start + size] for start in range(0, len(items), size)]
    return [(f"-{place + 1}" if place else "", part) for place, part in enumerate(parts)]


def place(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes to `figure` at a place in inches from the top left, where it is too full for automatic layout."""
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def sheet(figure: Figure) -> Axes:
    """Add invisible axes over the whole `figure`, measured in inches from the top left."""
    across, down = figure.get_size_inches()
    axes = place(figure, 0, 0, across, down)
    axes.set(xlim=(0, across), ylim=(down, 0))
    axes.set_axis_off()
    return axes


def arm_of(model: str) -> str:
    """Return the arm of a `model`, which all local models share."""
    return "local" if model.startswith("local:") else model


def shorten(text: str, length: int = 24) -> str:
    """Return `text` cut to `length` for an axis. The middle goes, since names that share a stem differ at the end."""
    text = " ".join(text.split())
    if len(text) > length and text.startswith("local:"):
        return shorten("L:" + text.removeprefix("local:"), length)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length - length // 2 - 1) :]}"


class Palette:
    """A colour, marker and dash for each arm of `models`, whatever their order. `names` are for the reader."""

    def __init__(self, models: Iterable[str], names: Mapping[str, str] | None = None) -> None:
        arms, self._names = Counter(map(arm_of, set(models))), names or {}
        others = sorted(arms.keys() - _RESERVED.keys(), key=lambda arm: (arm != "fedavg", arm))
        self._looks: dict[str, tuple[str, str, Any]] = _RESERVED | dict(
            zip(others, zip(*map(cycle, (_COLOURS, _MARKERS, _DASHES)), strict=False), strict=False)
        )
        self._faint = arms["local"] > 12

    def name(self, model: str, length: int = 24) -> str:
        """Return what a figure calls a `model` or an arm, in at most `length` characters."""
        return shorten(self._names.get(model, model), length)

    def colour(self, model: str) -> str:
        """Return the colour of a `model`'s arm."""
        return self._looks[arm_of(model)][0]

    def marker(self, model: str) -> str:
        """Return the marker of a `model`'s arm."""
        return self._looks[arm_of(model)][1]

    def dash(self, model: str) -> LineStyleType:
        """Return the line style of a `model`'s arm."""
        return self._looks[arm_of(model)][2]

    def line(self, model: str) -> dict[str, Any]:
        """Return the keywords to `plot` a `model`. Local models are many, so they are thin and lie behind the rest."""
        if arm_of(model) == "local":
            return {"color": self.colour(model), "linewidth": 0.8, "alpha": 0.3 if self._faint else 0.6, "zorder": 2}
        return {
            "color": self.colour(model),
            "linestyle": self.dash(model),
            "linewidth": 1.5,
            "zorder": 2.5 if model in _RESERVED else 3,
        }

    def legend(
        self, figure: Figure, models: Iterable[str], markers: bool = False, extra: Mapping[str, Line2D] | None = None
    ) -> None:
        """Put a legend under `figure`: a line for each arm of `models`, or else `markers`, and the `extra` entries."""
        handles = {
            self.name(arm, 32): Line2D(
                [],
                [],
                color=self.colour(arm),
                marker=self.marker(arm) if markers else None,
                linestyle="" if markers else self.dash(arm),
            )
            for arm in dict.fromkeys(map(arm_of, models))
        }
        handles |= extra or {}
        legend = figure.legend(handles.values(), ["-"] * len(handles), loc="outside lower center", ncols=5)
        # Set afterwards, because matplotlib can drop a label that starts with an underscore.
        for text, label in zip(legend.get_texts(), handles, strict=True):
            text.set_text(label)
