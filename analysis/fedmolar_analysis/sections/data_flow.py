"""Which cases there are and where they went: the paper's Table 1, and the split."""

from __future__ import annotations

import pandas as pd

from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.evidence.predictions import SPLITS
from fedmolar_analysis.render.document import Block, Paragraph, ReportTable
from fedmolar_analysis.render.wording import count, listing, percent
from fedmolar_analysis.roles import POOLED, natural_key

_PURPOSES = {"train": "training", "validation": "validation", "test": "testing"}
_PAPER_CLASSES = {"1", "2", "2A", "2B", "2C", "3", "3A", "3B", "3C"}
_ABOUT_CLASSES = (
    "In class 1 the roots lie wholly above the canal, in class 2 they overlap it, and in class 3 they reach below it. "
    "A, B and C are the apical, middle and cervical parts of the roots (Rubak et al., 2026)."
)


def data_blocks(cases: pd.DataFrame, classes: tuple[str, str], fold: int = 0, folds: int = 1) -> list[Block]:
    """`cases` has `site`, `split` and `label`, and may have `patient`, `subclass`, and `n` where a row is a count.

    They are split as in `fold`, which is one of `folds`.
    """
    if cases.empty:
        return [Paragraph("No site shared its counts.")]
    cases = cases.assign(n=cases.get("n", 1), patient=cases.get("patient", ""), subclass=cases.get("subclass", ""))
    sites = sorted(set(cases["site"]) - {POOLED}, key=natural_key)
    groups = {**dict(iter(cases.groupby("site"))), POOLED: cases}
    counts = pd.DataFrame([{"site": site, **_counts(groups[site], cases)} for site in [*sites, POOLED]])
    splits = pd.DataFrame([{"site": site, **_split_counts(groups[site], cases)} for site in [*sites, POOLED]])
    headings = {"negatives": f"{classes[0]} (negative)", "positives": f"{classes[1]} (positive)"}
    shown = counts.assign(percent_positive=[percent(value / 100, 1) for value in counts["percent_positive"]])
    shown = shown.rename(columns=lambda name: headings.get(name) or _heading(name))
    caption = "Cases by site and class."
    if classes == MOLAR_CLASSES and set() < set(cases["subclass"]) - {""} <= _PAPER_CLASSES:
        caption += f" {_ABOUT_CLASSES}"
    which = f" That is the split of fold {fold}, one of {folds}." if folds > 1 else ""
    about_splits = f"Cases by site and split.{which}"
    return [
        Paragraph(_flow(cases, len(sites), classes[1]) + which),
        ReportTable(counts, "counts", caption, shown),
        ReportTable(splits, "split-counts", about_splits, splits.rename(columns=_heading), "folded"),
    ]


def _heading(name: str) -> str:
    return (name[0].upper() + name[1:]).replace("_", " ")


def count_patients(cases: pd.DataFrame) -> int | None:
    """Two sites may each number their patients from 1."""
    known = cases.loc[cases["patient"] != "", ["site", "patient"]]
    return len(known.drop_duplicates()) + len(cases) - len(known) if len(known) else None


def _counts(rows: pd.DataFrame, cases: pd.DataFrame) -> dict[str, object]:
    total, positives = int(rows["n"].sum()), int(rows["n"][rows["label"] == 1].sum())
    subclasses = sorted(set(cases["subclass"].unique()) - {""})
    return {
        **{f"class_{name}": int(rows["n"][rows["subclass"] == name].sum()) for name in subclasses},
        **{"negatives": total - positives, "positives": positives, "total": total},
        "percent_positive": 100 * positives / total if total else float("nan"),
        **({"patients": count_patients(rows) or total} if cases["patient"].ne("").any() else {}),
    }


def _split_counts(rows: pd.DataFrame, cases: pd.DataFrame) -> dict[str, int]:
    found: dict[str, int] = {}
    for split in (split for split in SPLITS if cases["split"].eq(split).any()):
        part = rows[rows["split"] == split]
        found |= {
            f"{split}_cases": int(part["n"].sum()),
            f"{split}_positives": int(part["n"][part["label"] == 1].sum()),
        }
    return found


def _flow(cases: pd.DataFrame, sites: int, positive: str) -> str:
    patients = count_patients(cases)
    source = (f" from {count(patients, 'patient')}" if patients else "") + (
        f" at {count(sites, 'site')}" if sites else ""
    )
    parts = [
        f"{part['n'].sum():,} for {purpose} ({part['n'][part['label'] == 1].sum():,} {positive})"
        for split, purpose in _PURPOSES.items()
        if len(part := cases[cases["split"] == split])
    ]
    return f"There are {count(int(cases['n'].sum()), 'case')}{source}: {listing(parts)}."
