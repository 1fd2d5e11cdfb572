"""The table of the cohort, from columns that describe the cases. It shows no value that could single out a patient."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from pydantic import BaseModel

from fedmolar_analysis.evidence.predictions import SPLITS
from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.render.document import Block, Display, Paragraph, ReportTable
from fedmolar_analysis.render.wording import heading_of, listing, percent, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.rows import Row
from fedmolar_analysis.roles import natural_key
from fedmolar_analysis.sections.data import one_fold

FEWEST_PATIENTS = 5  # A value that fewer share is not named, and a group of fewer gets no median.
_MOST_LEVELS = 12
_MOST_GROUPS = 6  # Columns that fit a page.
_MOST_ROWS = 18  # Of the manuscript's table.
_FEW_NUMBERS = 6  # Up to this many different numbers are codes.
_MISSING, _RARE = "(missing)", "(rarer values)"
_IDENTIFIES = re.compile(
    r"(^|[\W_])(id|no|nr|dob|cpr|ssn|mrn|nhs|zip|path|file|hash)($|[\W_])|(case|patient|study|image|subject|exam)_?(id|no)"
    r"|uid|name|number|birth|born|date|accession|address|postcode|postal|phone|mail|comment|note|remark|radiograph",
    re.IGNORECASE,
)


class Cohort(BaseModel):
    """The cohort in counts and quartiles, which can be kept without the columns that they came from.

    Attributes:
        tables: The rows by `label`, `site` and `split`.
        passed_over: The titles of the columns that may identify a patient.
    """

    tables: dict[str, list[Row]] = {}
    passed_over: list[str] = []


def count_cohort(
    cases: pd.DataFrame, described: pd.DataFrame, classes: Sequence[str], chosen: Collection[str]
) -> Cohort:
    """Return the cohort in counts.

    Args:
        cases: Each once, with `site`, `patient` and `label`, and perhaps `split`.
        described: Their other columns as text, which is empty where it is missing.
        classes: The names of the labels.
        chosen: The columns to describe whatever their titles suggest.
    """
    keys = cases["site"].map(repr) + cases["patient"]
    patients = pd.Series(pd.factorize(keys.where(cases["patient"] != "", cases.index.astype(str)))[0], cases.index)
    columns, passed = {}, []
    for name, texts in described.items():
        fit = name in chosen or not _IDENTIFIES.search(str(name))
        if fit and (values := _values(texts, patients)) is not None:
            columns[str(name)] = values
        elif texts.ne("").any():
            passed.append(str(name))
    groupings = {
        "label": {name: cases["label"] == label for label, name in enumerate(classes)},
        "site": {site: cases["site"] == site for site in sorted(set(cases["site"]), key=natural_key)},
        "split": {split: cases["split"] == split for split in SPLITS if split in set(cases.get("split", ()))},
    }
    tables = {
        by: [
            {by: group, "n": int(members.sum()), **row}
            for group, members in [("All", np.ones(len(cases), bool)), *groups.items()]
            for name, values in columns.items()
            for row in _rows(name, values[members], patients, values.hasnans)
        ]
        for by, groups in groupings.items()
        if columns and len(groups) > 1
    }
    return Cohort(tables=tables, passed_over=passed)


def first_table(findings: Findings, cases: pd.DataFrame, cohort: Cohort, lacking: str) -> list[ReportTable]:
    """Return the manuscript's table of the cohort by label: each site's cases, then the patients' characteristics.

    Args:
        findings: They name the classes.
        cases: As for `counts_blocks`. At real sites, whatever counts were sent.
        cohort: The characteristics, where they are known.
        lacking: A sentence on what the counts lack, or "".
    """
    cases = one_fold(findings, cases)
    sites = sorted(set(cases["site"]), key=natural_key)
    groups = {"All": cases} | {name: cases[cases["label"] == label] for label, name in enumerate(findings.task.classes)}
    rows = [
        {
            "label": name,
            "n": total,
            "column": "site",
            "value": site,
            "cases": size,
            "percent": 100 * size / total if total else None,
        }
        for name, own in groups.items()
        for total in [int(own["n"].sum())]
        for site, size in own.groupby("site")["n"].sum().reindex(sites, fill_value=0).items()
    ]
    return [_table("label", [*rows, *cohort.tables.get("label", [])], lacking)] if rows else []


def cohort_blocks(cohort: Cohort) -> list[Block]:
    """Return the tables of the `cohort` by site and by split, and a word on the columns that they lack."""
    note = sentences(
        cohort.passed_over
        and f"Not described, since their values may identify a patient: {listing(cohort.passed_over, 20)}.",
        not cohort.tables and "No columns describe the patients. Columns such as age and sex would be tabled.",
    )
    return [
        *[_table(by, rows) for by, rows in cohort.tables.items() if by != "label"],
        *[Paragraph(note, kind="note")] * bool(note),
    ]


def _values(texts: pd.Series, patients: pd.Series) -> pd.Series | None:
    """Numbers, or categories in their order, or None for a column that is neither."""
    given = texts[texts != ""]
    numbers = pd.to_numeric(texts.str.replace(r"^(\d+),(\d{1,2})$", r"\1.\2", regex=True), errors="coerce").astype(
        float
    )
    numbers = numbers.where(np.isfinite(numbers))
    # Text among numbers, such as "90+", counts as missing.
    if numbers.nunique() > _FEW_NUMBERS and numbers.count() >= 0.9 * len(given):
        # Whole numbers are ids, whatever their title, if they are long or if no two patients share one.
        is_id = numbers.abs().median() >= 1e5 or patients.groupby(numbers).nunique().max() == 1
        return None if is_id and not (numbers.dropna() % 1).any() else numbers
    holders = patients[given.index].groupby(given).nunique().sort_values(ascending=False, kind="stable")
    common = sorted(holders.index[holders >= FEWEST_PATIENTS][:_MOST_LEVELS], key=natural_key)
    if not common or given.isin(common).mean() < 0.5:
        return None
    levels = texts.where(texts.isin(common), _RARE).mask(texts == "", _MISSING)
    return levels.astype(pd.CategoricalDtype(dict.fromkeys([*common, _RARE, _MISSING]))).cat.remove_unused_categories()


def _rows(name: str, values: pd.Series, patients: pd.Series, has_missing: bool) -> Iterator[Row]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        counts = dict(values.value_counts(sort=False))
    else:
        counts, known = {_MISSING: values.isna().sum()} if has_missing else {}, values.dropna()
        enough = patients[known.index].nunique() >= FEWEST_PATIENTS
        quartiles = known.quantile([0.5, 0.25, 0.75]).tolist() if enough else [None] * 3
        yield {
            "column": name,
            "value": "",
            "cases": len(known),
            **dict(zip(("median", "q1", "q3"), quartiles, strict=True)),
        }
    for value, cases in counts.items():
        yield {
            "column": name,
            "value": value,
            "cases": int(cases),
            "percent": 100 * int(cases) / len(values) if len(values) else None,
        }


def _table(by: str, rows: list[Row], remark: str = "") -> ReportTable:
    groups = grouped((row[by], row) for row in rows)
    names = [heading_of(row["column"]) for row in groups["All"]]
    shown = pd.DataFrame(
        {
            "Characteristic": ["" if name == above else name for above, name in pairwise(["", *names])],
            "Value": [row["value"] or "median (quartiles)" for row in groups["All"]],
            **{f"{group} (n = {own[0]['n']:,})": pd.Series(map(_text, own)) for group, own in groups.items()},
        }
    )
    most = _MOST_ROWS if by == "label" else len(shown)
    caption = sentences(
        f"The cohort by {by}.",
        remark or "Counts are of cases, not of patients.",
        _RARE in set(shown["Value"])
        and f"Values of fewer than {FEWEST_PATIENTS} patients, or past the {_MOST_LEVELS} commonest, are joined.",
        len(shown) > most and "Further rows are in the file.",
    )
    display: Display = "open" if by == "label" else "folded" if len(groups) <= _MOST_GROUPS + 1 else "file"
    frame = pd.DataFrame(rows).reindex(columns=[by, "n", "column", "value", "cases", "percent", "median", "q1", "q3"])
    return ReportTable(frame, "cohort" if by == "label" else f"cohort-by-{by}", caption, shown[:most], display)


def _text(row: Row) -> str:
    if row["value"]:
        return "" if row["percent"] is None else f"{row['cases']:,} ({percent(row['percent'] / 100)})"
    if row["median"] is None:
        return ""
    median, low, high = (
        np.format_float_positional(row[name], 4, fractional=False, trim="-") for name in ("median", "q1", "q3")
    )
    return f"{median} ({low} to {high})".replace("-", "−")
