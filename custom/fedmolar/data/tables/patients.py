"""Whose each row of a table is. Splits keep a patient together, and intervals count a patient once."""

from __future__ import annotations

import pandas as pd

from fedmolar.data.file_names import shared_sources
from fedmolar.data.fingerprint import digest
from fedmolar.data.tables.cells import identifier, loose_name, map_texts, says_unknown
from fedmolar.data.tables.table import InputTable


def named_patients(table: InputTable) -> pd.Series:
    """Return each row's patient from the `table`'s own column, or "" where it names none.

    Within a site, ids that differ only in case, punctuation or leading zeros are one patient. If they were two
    people after all, keeping them together costs nothing.
    """
    typed = table.cells["patient"] if table.find("patient") else pd.Series("", table.cells.index, dtype=object)
    ids = map_texts(typed, identifier)
    ids = ids.mask(map_texts(ids, says_unknown) | ids.str.fullmatch("-(1|9+)"), "")
    names = pd.DataFrame({"site": table.cells.get("site", ""), "id": ids})
    distinct = names.drop_duplicates().sort_values("id")
    table.refuse(
        distinct["id"][distinct["id"].str.fullmatch(r"\d([.,]\d+)?[eE]\+\d+")].sort_index(),
        "patient {} is a long id that a spreadsheet has rounded. Format the column as text, and enter the ids again.",
    )
    usual = distinct.groupby(["site", distinct["id"].map(loose_name).rename("key")])["id"].transform("first")
    if (respelt := distinct.index[usual != distinct["id"]]).size:
        table.warn(
            respelt,
            "patient ids that are spelt in two ways",
            f"{ids[respelt[0]]!r} is read as patient {usual[respelt[0]]!r}, from which it hardly differs.",
        )
    return names.merge(distinct.assign(usual=usual), how="left")["usual"].set_axis(ids.index)


def with_dicom_ids(patients: pd.Series, ids: pd.Series) -> pd.Series:
    """Return the `patients` of some pictures, with a pseudonym of its Patient ID in `ids` for each that is "".

    Devices spell one id differently, so its spelling does not count. A picture takes the name that another with the
    same id has.
    """
    ids = ids[~ids.map(says_unknown).astype(bool)].map(lambda known: f"dicom-{digest(loose_name(known))[:16]}")
    if len(ids) > 1 and ids.nunique() == 1:  # What an anonymiser writes into every file.
        return patients
    named = patients[patients != ""].groupby(ids).first()
    return patients.where(patients != "", ids.map(lambda known: named.get(known, known))).fillna("")


def with_copies_joined(table: InputTable, patients: pd.Series, files: pd.Series) -> pd.Series:
    """Return the `patients` of a `table`, with Roboflow's augmented copies of a picture as one patient.

    A row without a patient goes by the name in `files`. Copies under two named patients are refused.
    """
    sources, pictures = shared_sources(patients.where(patients != "", files)), shared_sources(files)
    joined = patients.mask(patients.index.isin(sources.index), sources)
    table.warn(
        sources.index,
        "augmented copies, kept with their picture",
        f"by their names these are Roboflow's copies of {sources.nunique():,} pictures. Each picture's copies count as "
        "one patient. An export without augmentation makes a fairer test.",
    )
    table.refuse(
        pictures[joined[pictures.index].groupby(pictures).transform("nunique") > 1],
        "by their names these are Roboflow's copies of one picture, such as {}, but their patients differ. "
        "Give a picture's copies one patient.",
    )
    return joined
