"""Whose each row of a table is. Splits keep a patient together, and intervals count a patient once."""

from __future__ import annotations

import re

import pandas as pd

from fedmolar.data.file_names import plain_stem, source_stem
from fedmolar.data.tables.missing import says_unknown
from fedmolar.data.tables.reading import InputTable, identifier, map_texts
from fedmolar.data.tables.roles import has_role, likely_columns

_CODE = re.compile(r"0+|9{2,}|8{3,}|x+")  # These may also be somebody's id.
_CROWD, _CROWD_RATIO = 10, 3  # An id stands out with this many cases, and this many times as many as any other.
_MOST_CASES_EACH = 20  # A column with more, on average, holds groups and not people.
_FEW_CASES_EACH = 4


def read_patients(table: InputTable, cases: pd.Series, risk: str) -> pd.Series:
    """Each row's patient, or "" for a case that counts as a patient of its own.

    `cases` names each row's image or case. `risk` ends the warning about cases whose patient is not known.
    """
    return _with_copies_joined(table, named_patients(table, cases, risk), cases)


def named_patients(table: InputTable, cases: pd.Series, risk: str) -> pd.Series:
    """As `read_patients`, from the patients' column alone."""
    column = patient_column(table, cases)
    patients = pd.Series("", index=cases.index, dtype=object)
    if column:
        patients = _known_ids(table, map_texts(table.cells[column], identifier), cases, risk)
    if column and column != "patient":
        table.warnings.append(
            f"{table.path}: column {table.listed([column])} is taken to name the patient. If it does, name it patient; "
            "if not, give it another name."
        )
        if _cases_each(patients, cases).le(1).all():
            # Such ids tell nothing, and splits are drawn from the ids: without them, earlier runs keep theirs.
            patients[:] = ""
    return patients


def patient_column(table: InputTable, cases: pd.Series) -> str | None:
    """`patient`, or else a column such as `Subject ID` that has enough different values."""
    if "patient" in table.cells:
        return "patient"
    for name in likely_columns(table.cells, "patient"):
        if table.cells[name].nunique() > max(1, cases.nunique() / _MOST_CASES_EACH):
            return name
    return None


def patient_hint(table: InputTable, cases: pd.Series) -> str:
    """A sentence about a column that may hold the patients but was not used, or ""."""
    near = [name for name in table.cells if "patient" in name or "subject" in name]
    near = likely_columns(table.cells, "patient") or near or _shared_ids(table, cases)
    return f"If {table.listed(near[:1])} is that column, name it patient." if near else ""


def _shared_ids(table: InputTable, cases: pd.Series) -> list[str]:
    """Columns such as `study_id` or `radiograph` whose values each have a few cases."""
    total = cases.nunique()
    titled = [name for name in likely_columns(table.cells, "owner") if not has_role(name, "tooth")]
    return [name for name in titled if total / _FEW_CASES_EACH <= table.cells[name].nunique() < total]


def _known_ids(table: InputTable, ids: pd.Series, cases: pd.Series, risk: str) -> pd.Series:
    distinct = ids.unique()
    unknown = [text for text in distinct if says_unknown(text) or re.fullmatch("-(1|9+)", text)]
    if sum(text.startswith("-") for text in distinct) > len(unknown) + 2:  # Hashed ids are often negative.
        unknown = [text for text in unknown if not text[1:].isdigit()]
    unknown += _crowded_codes(table, ids[~ids.isin(unknown)], cases)
    if unknown:
        spelt = " or ".join(f"{text!r} (read as unknown)" if text else "empty" for text in unknown)
        table.warnings.append(f"{table.where(ids.index[ids.isin(unknown)])}: patient is {spelt}, {risk}.")
    if rounded := [text for text in distinct if re.fullmatch(r"\d[.,]\d+[eE]\+\d+", text)]:
        table.warnings.append(
            f"{table.where(ids.index[ids.isin(rounded)])}: patient {rounded[0]} looks like a long id that a "
            "spreadsheet rounded, which merges patients. Format the column as text, and enter the ids again."
        )
    return ids.where(~ids.isin(unknown), "")


def _crowded_codes(table: InputTable, ids: pd.Series, cases: pd.Series) -> list[str]:
    """The id with the most cases, if it is surely a code for no id. One that only may be is kept, with a warning."""
    sizes = _cases_each(ids, cases)
    if len(sizes) < 2:
        return []
    (top, most), (_, next_most) = sizes.nlargest(2).items()
    name = str(top)
    crowded, is_code = most >= max(_CROWD, _CROWD_RATIO * next_most + 1), _CODE.fullmatch(name.lower())
    if crowded and is_code:
        return [name]
    only_word = not re.search(r"\d", name) and sizes.index.str.contains(r"\d").sum() == len(sizes) - 1
    if crowded or (most > max(next_most, 2) and (is_code or only_word)):
        table.warnings.append(
            f"{table.where(ids.index[ids == name])}: patient {name!r} has {most:,} cases, and no other has more than "
            f"{next_most}. If it stands for an unknown patient, empty those cells."
        )
    return []


def _cases_each(patients: pd.Series, cases: pd.Series) -> pd.Series:
    known = patients[patients != ""]
    return cases[known.index].groupby(known).nunique()


def _with_copies_joined(table: InputTable, patients: pd.Series, cases: pd.Series) -> pd.Series:
    """Augmented copies of one picture are one patient, where only their file names say whose they are."""
    sources = _sources(patients.where(patients != "", cases))
    joined = patients.where(sources == "", sources)
    if (copies := sources[sources != ""]).size:
        table.warnings.append(
            f"{table.where(copies.index)}: by their names these are Roboflow's copies of {copies.nunique():,} "
            "pictures. Each picture's copies count as one patient. An export without augmentation makes a fairer test."
        )
    pictures = _sources(cases[sources == ""])
    pictures = pictures[pictures != ""]
    if (parted := pictures[joined[pictures.index].groupby(pictures).transform("nunique") > 1]).size:
        table.warnings.append(
            f"{table.where(parted.index)}: by their names these are Roboflow's copies of one picture, such as "
            f"{parted.iloc[0]}, but their patients differ. If they are copies, give them one patient."
        )
    return joined


def _sources(names: pd.Series) -> pd.Series:
    """For each name, the picture that it shares with another name, or ""."""
    distinct = names.unique()
    copied = {source_stem(name) for name in distinct if "rf" in name and source_stem(name) != plain_stem(name)}
    if not copied:
        return pd.Series("", index=names.index, dtype=object)
    sources = pd.Series([source_stem(name) for name in distinct], index=distinct, dtype=object)
    return names.map(sources.where(sources.isin(copied) & sources.duplicated(keep=False), ""))
