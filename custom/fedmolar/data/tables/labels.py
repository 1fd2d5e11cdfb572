"""A table's labels, as places among the task's classes. Each file's scheme is judged on its own."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence

import pandas as pd

from fedmolar.data.tables.cells import category_key, is_missing, map_texts
from fedmolar.data.tables.table import InputTable, name_rows
from fedmolar.errors import InputError
from fedmolar_analysis.roles import natural_key
from fedmolar_analysis.task import MAX_CLASSES, Task

UNKNOWN = -1
_DIGITS = {"0": 0, "1": 1}
_TRUTH = {"false": 0, "true": 1}  # As R, pandas and Excel write a comparison.
_LISTED_VALUES = 10


def read_labels(table: InputTable, task: Task) -> pd.DataFrame:
    """Read the `label` column of `table` for this `task`, and add to its notes and errors.

    Returns:
        Each row's `label`, or UNKNOWN where the cell is in error or empty, which the caller judges; and its finer
        `subclass`, or "".
    """
    refuse_like_classes(task.classes)
    typed = table.cells["label"]
    finest = table.cells.get("subclass", typed)
    if (
        not task.binary
        and finest.isin(task.subclasses).any()
        and not typed.isin([*task.classes, *task.subclasses]).all()
    ):
        # `crop` and `merge-labels` write the finer classes beside the two that they merge into, which give no grade.
        typed = finest.mask(finest.eq("") & typed.ne(""), typed + " without a subclass")
    keys, finer = map_texts(typed, category_key), {category_key(name): label for name, label in task.subclasses.items()}
    subclasses = _given_subclasses(table, keys, task)
    meanings = _scheme(table, keys, task, has_subclasses=subclasses.ne("").any())
    if finer and finer.items() <= meanings.items():
        subclasses = map_texts(keys, lambda key: key.upper() if key in finer else "")
    unknown = typed[~keys.isin([*meanings, *finer, "", *(_DIGITS if finer and task.binary else ())])]
    advice = f"Use {'0/1, ' * task.binary}{'/'.join(task.classes)}{' or ' if finer else ''}{', '.join(task.subclasses)}"
    own = sorted(typed[~keys.duplicated() & (keys != "")], key=natural_key)
    table.errors += [
        f"{table.where(rows.index)}: unknown label {text!r}. {advice}, or {_setting_for(own)}."
        for text, rows in list(unknown.groupby(unknown, sort=False))[:_LISTED_VALUES]
    ]
    present = set(keys.unique())
    spelt = {
        name: [key for key in meanings if key in present and meanings[key] == place]
        for place, name in enumerate(task.classes)
    }
    read = [
        f"{', '.join(typed[keys.eq(key).idxmax()] for key in found)} = {name}" for name, found in spelt.items() if found
    ]
    positive = f" The positive class is {task.classes[-1]}." if task.binary else ""
    table.notes += [f"Labels are read as {'; '.join(read)}.{positive}"] if read else []
    return pd.DataFrame({"label": keys.map(meanings).fillna(UNKNOWN).astype(int), "subclass": subclasses})


def is_label(text: str, task: Task) -> bool:
    """Return whether some scheme of the `task` knows this `text`."""
    return category_key(text) in {*map(category_key, [*task.classes, *task.subclasses]), *_DIGITS, *_TRUTH}


def refuse_like_classes(classes: Sequence[str]) -> None:
    """Raise InputError if two of these `classes` are one name to the reader of labels, or one is empty."""
    if len({category_key(name) for name in classes} - {""}) < len(classes):
        raise InputError(f"The classes must differ by more than case, spaces and dashes, but are {list(classes)}.")


def _setting_for(labels: Sequence[str]) -> str:
    """The words that make these labels the classes. Of two, only the user knows which is positive."""
    if not 2 < len(labels) <= MAX_CLASSES:
        return "set data.classes=[NEGATIVE,POSITIVE]"
    names = ",".join(label if label.isalnum() else json.dumps(label, ensure_ascii=False) for label in labels)
    setting = shlex.quote(f"data.classes=[{names}]")
    return (
        f"add --set {setting} for classes of your own. "
        "If they are grades, put the mildest first and add --set data.ordered=true"
    )


def _names(task: Task) -> dict[str, int]:
    return {category_key(name): label for label, name in enumerate(task.classes)}


def _scheme(table: InputTable, keys: pd.Series, task: Task, has_subclasses: bool) -> dict[str, int]:
    """What each key means in this file, as far as that can be told. A finer class may be called 1 and count as 0."""
    present, names = set(keys.unique()), _names(task)
    finer = {category_key(name): label for name, label in task.subclasses.items()}
    if not task.binary:
        return finer | names
    if not finer:
        if names.keys() & (present | _DIGITS.keys()):
            return names
        return _TRUTH if present & _TRUTH.keys() else _DIGITS
    words, listed = names | _TRUTH, ", ".join(task.subclasses)
    digits = keys.index[keys.isin(_DIGITS.keys() - finer.keys())]
    fine = keys.index[keys.isin(finer.keys() - _DIGITS.keys())]
    if digits.size and fine.size:
        table.errors.append(
            f"{table.path}: the labels mix 0/1 ({name_rows(digits)}) with {listed} ({name_rows(fine)}), "
            'so "1" could mean either class. Use one scheme.'
        )
    elif fine.size:
        return finer | words
    elif digits.size or has_subclasses:
        return _DIGITS | words
    else:
        table.flag(
            keys[keys.isin(_DIGITS)],
            f'label "1" is ambiguous in this file, as it is a class in 0/1 and in {listed}, and no other label tells '
            f"which. Write {' or '.join(task.classes)}.",
        )
    return words


def _given_subclasses(table: InputTable, keys: pd.Series, task: Task) -> pd.Series:
    """A `subclass` column, as fedmolar's own outputs have, if it holds the finer classes and agrees with the labels."""
    none = pd.Series("", index=keys.index, dtype=object)
    given = map_texts(
        table.cells.get("subclass", none), lambda text: "" if is_missing(text) else category_key(text).upper()
    )
    agrees = given.map(task.subclasses).eq(keys.map(_DIGITS | _TRUTH | _names(task)))
    return given if agrees[given != ""].all() else none
