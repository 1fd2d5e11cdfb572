"""Anyone's predictions, from a spreadsheet to the table that the analysis takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fedmolar.data.manifest import SPLIT_SPELLINGS
from fedmolar.data.tables.labels import UNKNOWN, Labels, read_labels
from fedmolar.data.tables.reading import InputTable, identifier, read_table
from fedmolar.errors import InputError, suggest

_NAMES = ("case", "model", "site", "patient", "variant")


def read_predictions(
    path: Path, classes: tuple[str, str] | None = None, subgroups: Sequence[str] = ()
) -> tuple[pd.DataFrame, str]:
    """The table, indexed by the spreadsheet's row numbers, and how its labels were read."""
    table = read_table(path, ("case", "label", "model"))
    cells = table.cells
    if missing := [name for name in subgroups if name not in cells]:
        raise InputError(f"{path} has no column {missing[0]} for subgroups. {suggest(missing[0], cells)}")
    if "logit" not in cells and "score" not in cells:
        raise InputError(f"{path} has no column named logit or score. The columns are: {', '.join(cells)}.")
    labels = _read_labels_once(table, classes)
    if labels.problems:
        raise InputError("\n".join(labels.problems))
    if (empty := cells.index[labels.values == UNKNOWN]).size:
        raise InputError(f"{table.where(empty)}: label is empty. Fill it in, or remove the case for every model.")
    columns = {name: _mapped(cells[name], identifier) for name in (*_NAMES, *subgroups) if name in cells}
    columns |= {
        name: table.numbers(name)
        for name in ("logit" if "logit" in cells else "score", "fold", "seed")
        if name in cells
    }
    if "split" in cells:
        columns["split"] = _mapped(cells["split"], lambda text: SPLIT_SPELLINGS.get(text.lower(), text))
    return pd.DataFrame(columns | {"label": labels.values, "subclass": labels.subclasses}), labels.reading


def _read_labels_once(table: InputTable, classes: tuple[str, str] | None) -> Labels:
    """Each distinct spelling is read once, not once a row."""
    spellings = table.cells[[name for name in ("label", "subclass") if name in table.cells]]
    labels = read_labels(replace(table, cells=spellings.drop_duplicates()), classes)
    place = spellings.groupby(list(spellings), sort=False).ngroup().to_numpy()
    values, subclasses = (each.iloc[place].set_axis(spellings.index) for each in (labels.values, labels.subclasses))
    return replace(labels, values=values, subclasses=subclasses)


def _mapped(column: pd.Series, change: Callable[[str], str]) -> pd.Series:
    """`change` is called once for each distinct text, since every model repeats a case's cells."""
    return column.map({text: change(text) for text in column.unique()})
