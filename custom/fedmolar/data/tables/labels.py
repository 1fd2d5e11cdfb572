"""A table's labels as 0 and 1. "1" is overlap in 0/1 but no overlap in the paper's scheme, so each file is judged."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from fedmolar.data.tables.missing import is_missing
from fedmolar.data.tables.reading import InputTable, identifier, map_texts, name_rows, plain_characters, unwrapped
from fedmolar.errors import InputError

UNKNOWN = -1
_LETTERED = dict.fromkeys(("2a", "2b", "2c", "3a", "3b", "3c"), 1)
_PAPER = {"1": 0} | _LETTERED
_DIGITS = {"0": 0, "1": 1}
_TRUTH = {"false": 0, "true": 1}  # As R, pandas and Excel write a comparison.
_WORDS = {"nooverlap": 0, "overlap": 1} | _TRUTH
_LISTED_VALUES = 10


@dataclass(frozen=True)
class Labels:
    values: pd.Series  # 0, 1, or UNKNOWN where the cell is empty or among the problems.
    subclasses: pd.Series  # The paper's class, or "".
    reading: str
    problems: list[str]


def read_labels(table: InputTable, classes: tuple[str, str] | None = None) -> Labels:
    """Read the `label` column. Whether an empty cell is a problem is the caller's to say."""
    keys = map_texts(table.cells["label"], _key)
    subclasses = pd.Series("", index=keys.index, dtype=object)
    if classes:
        meanings, reading = _own_scheme(classes, set(keys))
        problems = _unknown(table, keys, meanings, f"data.classes allows {classes[0]} and {classes[1]}.")
    else:
        subclasses = _given_subclasses(table, keys)
        meanings, reading, problems = _molar_scheme(table, keys, has_subclasses=subclasses.ne("").any())
        if "2a" in meanings:
            subclasses = keys.str.upper().where(keys.isin(_PAPER), "")
        advice = "Use 0/1, no-overlap/overlap or 1, 2A-2C, 3A-3C, or set data.classes=[NEGATIVE,POSITIVE]."
        problems += _unknown(table, keys, _PAPER | _DIGITS | _WORDS, advice)
    values = keys.map(meanings).fillna(UNKNOWN).astype(int)
    return Labels(values, subclasses, f"{table.path.name}: labels read as {reading}." if reading else "", problems)


def is_label(text: str, classes: tuple[str, str] | None) -> bool:
    """Whether some scheme knows this text."""
    return _key(text) in ({*map(_key, classes), *_DIGITS} if classes else _PAPER | _DIGITS | _WORDS)


def _key(text: str) -> str:
    """A label as it is matched: `1` for `1.00` or `1E+00`, `2a` for `2 A`, `nooverlap` for `No-overlap`."""
    text = unwrapped(plain_characters(text))
    if digit := re.fullmatch(r"(\d)([.,]0*)?([eE]\+?0+)?|[.,]0+", text):
        return digit[1] or "0"
    return re.sub(r"(?<=\w)[\s_-]+(?=[^\W\d])", "", identifier(text).casefold())


def _own_scheme(classes: tuple[str, str], present: set[str]) -> tuple[dict[str, int], str]:
    negative, positive = (_key(name.strip()) for name in classes)
    if negative == positive or not negative or not positive:
        raise InputError(f"data.classes must name two different classes, but is {list(classes)}.")
    if not {negative, positive} & (present | set(_DIGITS)):
        if present & set(_TRUTH):
            return _TRUTH, f"FALSE = {classes[0]}, TRUE = {classes[1]}"
        return _DIGITS, f"0 = {classes[0]}, 1 = {classes[1]}"
    return {negative: 0, positive: 1}, f"{classes[0]} = 0 (negative), {classes[1]} = 1 (positive)"


def _molar_scheme(table: InputTable, keys: pd.Series, has_subclasses: bool) -> tuple[dict[str, int], str, list[str]]:
    zeros, ones, lettered = (keys.index[keys.isin(kind)] for kind in (["0"], ["1"], _LETTERED))
    if zeros.size and lettered.size:
        mixed = (
            f"{table.path}: the labels mix 0/1 ({name_rows(zeros)}) with the paper's classes ({name_rows(lettered)}), "
            'so "1" could mean overlap or no overlap. Use one scheme.'
        )
        return {}, "", [mixed]
    if lettered.size:
        return _PAPER | _WORDS, "the paper's classes: 1 = no overlap; 2A-2C and 3A-3C = overlap", []
    if zeros.size or has_subclasses:
        return _DIGITS | _WORDS, "0 = no overlap, 1 = overlap", []
    if ones.size:
        unclear = (
            f'{table.where(ones)}: label "1" is ambiguous in this file. It means overlap in 0/1 and no overlap in the '
            "paper's classes, and no other label tells which. Write overlap or no-overlap."
        )
        return _WORDS, "", [unclear]
    if keys.isin(_TRUTH).any():
        return _WORDS, "FALSE = no overlap, TRUE = overlap", []
    return _WORDS, "no-overlap = 0, overlap = 1" if keys.isin(_WORDS).any() else "", []


def _given_subclasses(table: InputTable, keys: pd.Series) -> pd.Series:
    """A `subclass` column, as fedmolar's own outputs have, if it holds the paper's classes and agrees with 0/1."""
    none = pd.Series("", index=keys.index, dtype=object)
    given = map_texts(table.cells.get("subclass", none), lambda text: "" if is_missing(text) else _key(text))
    filled = given != ""
    agrees = given[filled].map(_PAPER).eq(keys[filled].map(_DIGITS | _WORDS)).all()
    return given.str.upper() if agrees else none


def _unknown(table: InputTable, keys: pd.Series, known: dict[str, int], advice: str) -> list[str]:
    typed = table.cells["label"][~keys.isin([*known, ""])]
    values = typed.unique()
    problems = [
        f"{table.where(typed.index[typed == value])}: unknown label {value!r}. {advice}"
        for value in values[:_LISTED_VALUES]
    ]
    if (rest := typed.index[typed.isin(values[_LISTED_VALUES:])]).size:
        problems.append(f"{table.where(rest)}: further unknown labels.")
    return problems


def refuse_like_classes(classes: Sequence[str]) -> None:
    """Raise InputError if two of these `classes` are one name to the reader of labels, or one is empty."""
    if len({_key(name.strip()) for name in classes} - {""}) < len(classes):
        raise InputError(f"The classes must differ by more than case, spaces and dashes, but are {list(classes)}.")
