"""What the text of one cell means: a name, a number, a split, or no value."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from fedmolar_analysis.files import unescape_cell

# R, pandas, SQL, SPSS, Stata and SAS (`.`, `.a`), and a spreadsheet's errors, such as #N/A and #NULL!.
_WRITTEN_BY_PROGRAMS = re.compile(r"|n[./]?a\.?|<na>|nan|nat|null|\\n|\.[a-z]?|#(n/a|n/d|nv|[a-z/0]+[!?])")
_TYPED_BY_PEOPLE = re.compile(
    r"[-–—?]+|none|nil|unk|(unknown|missing|anonymous)( ?(patient|id|value))?|undefined|unspecified|blank|empty"
    r"|n[./]d\.?|(not|no)[ _]?(available|known|given|recorded|applicable|id|data|rated)|anon|anonymi[sz]ed"
    r"|k\. ?a\.|unbekannt|ukendt|okänd|onbekend|inconnue?|desconocid[oa]|desconhecid[oa]|sconosciut[oa]"
)
# What a script writes for a number that it never took out of its tensor, array or list.
_WRAPPED_NUMBER = re.compile(r"(?:(?:tensor|array|np\.\w+)\()?\[* *([-+.\deE]+|True|False) *\]*(?:, \w+=[^,]+)*\)?")
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u202a\u202c"  # Left by joining files, and by copying from pages and dialogs.
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def map_texts(column: pd.Series, change: Callable[[str], object]) -> pd.Series:
    """Return `column.map(change)`, calling `change` once for each distinct text, of which a long column has few."""
    return column.map({text: change(text) for text in column.unique()})


def as_shown(text: str) -> str:
    """Return a cell's `text` as a spreadsheet shows it, without the marks that only keep it from being a formula."""
    text = text.strip().strip(_INVISIBLE).strip()
    if text.startswith('="') and text.count('"') == 2 and text.endswith('"'):  # How exports keep the zeros of 007.
        return text[2:-1]
    return unescape_cell(text)


def is_missing(text: str) -> bool:
    """Return whether `text` is empty, or is what a program writes for an empty cell."""
    return _WRITTEN_BY_PROGRAMS.fullmatch(text.lower()) is not None


def says_unknown(text: str) -> bool:
    """Return whether `text` is missing, or is what people type for that. Such a word may also name a category."""
    return is_missing(word := text.lower().strip("()[]<>")) or _TYPED_BY_PEOPLE.fullmatch(word) is not None


def plain_characters(text: str) -> str:
    """Return `text` with ordinary characters for the full-width ones of East Asian keyboards and a typeset minus."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")


def plain_integer(text: str) -> str:
    """Return `1` for the `text` 1.0 or 1,00, as spreadsheets write whole numbers. Other text stays."""
    return re.sub(r"^(-?\d+)?[.,]0{1,2}$", lambda number: number[1] or "0", text)


def identifier(text: str) -> str:
    """Return a name's `text` with its accents composed, single spaces, and a whole number plain."""
    return plain_integer(unicodedata.normalize("NFC", " ".join(text.split())))


def loose_name(name: str) -> str:
    """Return what is left of `name` without case, punctuation and leading zeros: `p 17` for P-017 and p17."""
    parts = re.findall(r"\d+|[^\W\d_]+|[+]", plain_characters(name).casefold())
    return " ".join(part.lstrip("0") or "0" for part in parts) or name


def category_key(text: str) -> str:
    """Return a label's or rating's `text` as it is matched: `0.5` for `,50`, `2a` for `2 A`, `nogap` for `No-gap`."""
    text = identifier(_unwrapped(plain_characters(text))).casefold()
    if re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d\d?)?", text):
        return np.format_float_positional(float(text.replace(",", ".")), trim="-")
    return re.sub(r"(?<=\w)[\s_-]+(?=[^\W\d])|(?<=[^\W\d]{2})\.$", "", text)


def _unwrapped(text: str) -> str:
    """Return `0.9` for the `text` tensor(0.9), np.float32(0.9) or [0.9]. Other text stays."""
    number = _WRAPPED_NUMBER.fullmatch(text) if text.endswith((")", "]")) else None
    return number[1] if number else text


def to_number(text: str) -> float:
    """Return the number in `text`: NaN for a missing value, and infinity for text that is no number."""
    number = plain_characters(_unwrapped(text)).replace(",", ".").replace("_", "?")  # Python alone reads 1_0 as 10.
    try:
        return float(f"{number[:-1].strip()}e-2" if number.endswith("%") else number)
    except ValueError:
        return math.nan if is_missing(text) or text.lower() == "none" else math.inf


def split_of(text: str) -> str | None:
    """Return the split that `text` names, "" where none is given, or None for other text."""
    return "" if is_missing(text) else _SPLITS.get(text.lower())
