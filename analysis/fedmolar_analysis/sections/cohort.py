"""The table of the cohort, from columns that describe the cases. It shows no value that could single out a patient."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.predictions import SPLITS
from fedmolar_analysis.render.document import Block, Display, Paragraph, ReportTable
from fedmolar_analysis.render.wording import listing, percent
from fedmolar_analysis.results.rows import Row
from fedmolar_analysis.roles import natural_key

FEWEST_PATIENTS = 5  # A value that fewer share is not named, and a group of fewer gets no median.
MOST_LEVELS = 12
_MOST_GROUPS = 6  # Columns that fit a page.
_FEW_NUMBERS = 6  # Up to this many different numbers are codes, such as a tooth's.
_MISSING, _RARE = "(missing)", "(rarer values)"
_IDENTIFIES = re.compile(
    r"(^|[\W_])(id|no|nr|dob|cpr|ssn|mrn|nhs|zip|path|file|hash)($|[\W_])|(case|patient|study|image|subject|exam)_?(id|no)"
    r"|uid|name|number|birth|born|date|accession|address|postcode|postal|phone|mail|comment|note|remark|radiograph",
    re.IGNORECASE,
)


def cohort_blocks(
    cases: pd.DataFrame, described: pd.DataFrame, classes: tuple[str, str], chosen: Collection[str] = ()
) -> list[Block]:
    """`cases` has `site`, `patient` and `label`, and perhaps `split`. `described` is text, empty where it is missing.

    The `chosen` columns are described whatever their titles suggest.
    """
    keys = cases["site"].map(repr) + cases["patient"]
    patients = pd.Series(pd.factorize(keys.where(cases["patient"] != "", cases.index.astype(str)))[0], cases.index)
    columns, passed = {}, []
    for name, texts in described.items():
        fit = name in chosen or not _IDENTIFIES.search(str(name))
        if fit and (values := _values(texts, patients)) is not None:
            columns[str(name)] = values
        elif texts.ne("").any():
            passed.append(name)
    note = f"Not described, since their values may identify a patient: {listing(passed, 20)}."
    left_out: list[Block] = [Paragraph(note, kind="note")] if passed else []
    if not columns:
        return left_out
    sites = sorted(set(cases["site"]), key=natural_key)
    splits = [split for split in SPLITS if "split" in cases and cases["split"].eq(split).any()]
    groupings = {
        "label": {name: cases["label"] == label for label, name in enumerate(classes)},
        "site": {site: cases["site"] == site for site in sites},
        "split": {split: cases["split"] == split for split in splits},
    }
    tables = [_table(by, groups, columns, patients) for by, groups in groupings.items() if len(groups) > 1]
    return [*tables, *left_out]


def _values(texts: pd.Series, patients: pd.Series) -> pd.Series | None:
    """Numbers, or categories in their order, or None for a column that is neither."""
    given = texts[texts != ""]
    numbers = pd.to_numeric(texts.str.replace(r"^(\d+),(\d{1,2})$", r"\1.\2", regex=True), errors="coerce").astype(
        float
    )
    numbers = numbers.where(np.isfinite(numbers))
    # Text among numbers, such as "90+", counts as missing. Long whole numbers are codes, whatever their title.
    if numbers.nunique() > _FEW_NUMBERS and numbers.count() >= 0.9 * len(given):
        return None if numbers.abs().median() >= 1e5 and not (numbers.dropna() % 1).any() else numbers
    holders = patients[given.index].groupby(given).nunique().sort_values(ascending=False, kind="stable")
    common = sorted(holders.index[holders >= FEWEST_PATIENTS][:MOST_LEVELS], key=natural_key)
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
        quartiles = known.quantile([0.5, 0.25, 0.75]) if enough else [None] * 3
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
            "cases": cases,
            "percent": 100 * cases / len(values) if len(values) else None,
        }


def _table(
    by: str, groups: Mapping[str, pd.Series], columns: Mapping[str, pd.Series], patients: pd.Series
) -> ReportTable:
    rows, texts = [], {}
    for group, members in [("All", pd.Series(True, patients.index)), *groups.items()]:
        own = [
            row for name, values in columns.items() for row in _rows(name, values[members], patients, values.hasnans)
        ]
        rows += [{by: group, "n": int(members.sum()), **row} for row in own]
        texts[f"{group} (n = {members.sum():,})"] = list(map(_text, own))
    names = [row["column"].replace("_", " ") for row in own]
    lead = {
        "Characteristic": [
            "" if place and name == names[place - 1] else name[:1].upper() + name[1:]
            for place, name in enumerate(names)
        ],
        "Value": [row["value"] or "median (quartiles)" for row in own],
    }
    caption = f"The cohort by {by}, from the columns that describe the cases. Counts are of cases, not of patients."
    if any(row["value"] == _RARE for row in own):
        caption += f" Values of fewer than {FEWEST_PATIENTS} patients, or past the {MOST_LEVELS} commonest, are joined."
    display: Display = "open" if by == "label" else "folded" if len(groups) <= _MOST_GROUPS else "file"
    frame = pd.DataFrame(rows).reindex(columns=[by, "n", "column", "value", "cases", "percent", "median", "q1", "q3"])
    return ReportTable(
        frame, "cohort" if by == "label" else f"cohort-by-{by}", caption, pd.DataFrame(lead | texts), display
    )


def _text(row: Row) -> str:
    if row["value"]:
        return "" if row["percent"] is None else f"{row['cases']:,} ({percent(row['percent'] / 100)})"
    if row["median"] is None:
        return ""
    median, low, high = (
        np.format_float_positional(row[name], 4, fractional=False, trim="-") for name in ("median", "q1", "q3")
    )
    return f"{median} ({low} to {high})".replace("-", "−")
