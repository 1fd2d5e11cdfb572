"""Where the models looked (the paper's Figures 6 and 7). Patients' own pictures go onto a page of their own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedmolar_analysis.plots.heatmaps import Tile, mosaic
from fedmolar_analysis.render.document import Block, Figure, Paragraph, PatientPage, ReportTable, Section
from fedmolar_analysis.render.style import pages
from fedmolar_analysis.render.wording import listing, number, percent, sentences
from fedmolar_analysis.results.rows import Row
from fedmolar_analysis.sections.cohort import FEWEST_PATIENTS
from fedmolar_analysis.stats.estimates import notes

# Each cell of the confusion matrix, with its truth and its call.
KINDS = {"True negative": (0, 0), "True positive": (1, 1), "False positive": (0, 1), "False negative": (1, 0)}
EXAMPLES = 2
_EXAMPLES = "Two test cases of each kind for each model, picked at random. Each map is scaled to its own peak."
_MEANS = "The mean map of each kind, scaled to its own peak. N is the number of test cases."


class Kind(NamedTuple):
    """The maps of one cell of the confusion matrix. `mean` has no picture where there is no such case."""

    cases: int
    patients: int
    mean: Tile
    examples: Sequence[Tile]


class Explanation(NamedTuple):
    """One model's maps.

    Attributes:
        method: What they are, to complete "Each map shows".
        kinds: By the names in `KINDS` or, with more than two classes, right and wrong calls.
        checks: Its figures for tables/gradcam-checks.csv.
    """

    method: str
    kinds: Mapping[str, Kind]
    checks: Row


class HeatMaps(NamedTuple):
    """A study's maps.

    Attributes:
        by_model: Empty if there are none.
        remarks: Sentences on what they lack.
        phantoms: Whether every picture is of a phantom, and so may stay in the report.
        removal: The command that removes the patients' pictures. It names a path, so only their own page shows it.
    """

    by_model: Mapping[str, Explanation]
    remarks: str
    phantoms: bool = False
    removal: str = ""


def heat_map_blocks(maps: HeatMaps) -> list[Block]:
    """Return the mean `maps` and their checks, with examples or with a link to the page that has them."""
    if not (found := maps.by_model):
        return [Paragraph(f"There are none. {maps.remarks}")]
    text = sentences(
        f"Each map shows {listing(dict.fromkeys(each.method for each in found.values()))}. It explains the class that "
        "the model decided for, and shows roughly where a model looked, not that it was right to.",
        maps.remarks,
    )
    pictures = _figures(found, "examples", _EXAMPLES, _examples)
    pictures += _figures(found, "means", f"{_MEANS} Each lies over its mean image.", lambda kind: [kind.mean])
    if not maps.phantoms:
        warning = Paragraph(
            f"This page shows patients. To remove it and its pictures, run: {maps.removal}", kind="warning"
        )
        page = Section("Heat maps", [warning, Paragraph(text), *pictures])
        link = PatientPage(page, "heat-maps", "has the maps over patients' images. It is no part of this report.")
        caption = f"{_MEANS} A kind with fewer than {FEWEST_PATIENTS} patients is blank."
        pictures = [*_figures(found, "means", caption, _mean_heat), link]
    return [Paragraph(text), *pictures, _checks(found)]


def _figures(
    found: Mapping[str, Explanation], name: str, caption: str, tiles_of: Callable[[Kind], list[Tile]]
) -> list[Block]:
    headings = [kind.replace(" ", "\n") if name == "means" else kind for kind in next(iter(found.values())).kinds]
    rows = [(model, [tile for kind in each.kinds.values() for tile in tiles_of(kind)]) for model, each in found.items()]
    return [
        Figure(mosaic(dict(part), headings), f"gradcam-{name}{suffix}", caption) for suffix, part in pages(rows, 11)
    ]


def _examples(kind: Kind) -> list[Tile]:
    return [*kind.examples, *[Tile(text=f"N={kind.cases}")] * (EXAMPLES - len(kind.examples))]


def _mean_heat(kind: Kind) -> list[Tile]:
    """With no mean image: two models' means can differ by one case, whose image their difference would give."""
    if kind.patients < FEWEST_PATIENTS or kind.mean.heat is None:
        return [Tile(text=kind.mean.text)]
    return [Tile(np.full_like(kind.mean.heat, 0.2), kind.mean.heat, kind.mean.text)]


def _checks(found: Mapping[str, Explanation]) -> ReportTable:
    table = pd.DataFrame(
        {
            "model": model,
            **{name.lower().replace(" ", "_") + "s": kind.cases for name, kind in each.kinds.items()},
            **each.checks,
            "note": notes(
                "no map with heat has a known region of interest" if pd.isna(each.checks["region_area"]) else "",
                "" if each.checks["randomised_maps"] else "no pair of maps had heat to compare",
            ),
        }
        for model, each in found.items()
    )
    shown = {
        "Model": table["model"],
        "Maps with no heat": table["flat_maps"],
        "Heat in the region": table["heat_in_region"].map(percent),
        "Region's area": table["region_area"].map(percent),
        "Heat in the region, random weights": table["heat_in_region_randomised"].map(percent),
        "Correlation with random weights": table["correlation_with_randomised"].map(lambda value: number(value, 2)),
        "Maps compared": table["randomised_maps"],
        "note": table["note"],
    }
    caption = sentences(
        "Checks on the maps that have any heat.",
        table["region_area"].count()
        and "Heat spread evenly would put a share in the region of interest equal to its area.",
        "Some maps were made again with one draw of random weights (Adebayo et al., 2018): a Spearman correlation near "
        "1 would mean that the maps reflect the image and not what the model learned.",
    )
    return ReportTable(table, "gradcam-checks", caption, pd.DataFrame(shown))
