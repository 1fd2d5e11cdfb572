"""Whose each row of a table is. Splits keep a patient together, and intervals count a patient once."""

from __future__ import annotations

import re

import pandas as pd

from fedmolar.data.file_names import shared_sources
from fedmolar.data.tables.cells import identifier, loose_name, map_texts, says_unknown
from fedmolar.data.tables.table import DataWarning, InputTable
from fedmolar.errors import InputError


def named_patients(table: InputTable) -> pd.Series:
    """Return each row's patient from the `table`'s own column, or "" where it names none.

    Within a site, ids that differ only in case, punctuation or leading zeros are one patient. If they were two
    people after all, keeping them together costs nothing.
    """
    if not table.find("patient"):
        return pd.Series("", index=table.cells.index, dtype=object)
    ids = map_texts(table.cells["patient"], lambda text: "" if _is_no_id(identifier(text)) else identifier(text))
    names = pd.DataFrame({"site": table.cells.get("site", ""), "id": ids})
    distinct = names.drop_duplicates()
    if (rounded := distinct["id"][distinct["id"].str.fullmatch(r"\d([.,]\d+)?[eE]\+\d+")]).size:
        raise InputError(
            f"{table.where(rounded.index)}: patient {rounded.iloc[0]} is a long id that a spreadsheet has rounded. "
            "Format the column as text, and enter the ids again."
        )
    distinct = distinct.sort_values("id")
    usual = distinct.groupby(["site", distinct["id"].map(loose_name).rename("key")])["id"].transform("first")
    if not (respelt := distinct.index[usual != distinct["id"]]).size:
        return ids
    first = respelt[0]
    text = f"{table.where(respelt)}: {ids[first]!r} is read as patient {usual[first]!r}, from which it hardly differs."
    table.warnings.append(DataWarning("patient ids that are spelt in two ways", len(respelt), text))
    return names.merge(distinct.assign(usual=usual), how="left")["usual"].set_axis(ids.index)


def with_copies_joined(table: InputTable, patients: pd.Series, files: pd.Series) -> pd.Series:
    """Return the `patients` of a `table`, with Roboflow's augmented copies of a picture as one patient.

    A row without a patient goes by the name in `files`. Copies under two named patients are refused.
    """
    sources = shared_sources(patients.where(patients != "", files))
    joined = patients.where(sources == "", sources)
    if (copies := sources[sources != ""]).size:
        text = (
            f"{table.where(copies.index)}: by their names these are Roboflow's copies of {copies.nunique():,} "
            "pictures. Each picture's copies count as one patient. An export without augmentation makes a fairer test."
        )
        table.warnings.append(DataWarning("augmented copies, kept with their picture", len(copies), text))
    pictures = shared_sources(files).loc[lambda names: names != ""]
    if (parted := pictures[joined[pictures.index].groupby(pictures).transform("nunique") > 1]).size:
        raise InputError(
            f"{table.where(parted.index)}: by their names these are Roboflow's copies of one picture, such as "
            f"{parted.iloc[0]}, but their patients differ. Give a picture's copies one patient."
        )
    return joined


def _is_no_id(text: str) -> bool:
    return says_unknown(text) or re.fullmatch("-(1|9+)", text) is not None
