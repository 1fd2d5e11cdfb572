"""The ways in which a table says that it has no value."""

from __future__ import annotations

import re

import numpy as np

# R, pandas, SQL, SPSS, Stata and SAS (`.`, `.a`), and a spreadsheet's errors, such as #N/A and #NULL!.
_WRITTEN_BY_PROGRAMS = re.compile(r"|n[./]?a\.?|<na>|nan|nat|null|\\n|\.[a-z]?|#(n/a|n/d|nv|[a-z/0]+[!?])")
_TYPED_BY_PEOPLE = re.compile(
    r"[-–—?]+|none|nil|unk|(unknown|missing|anonymous)( ?(patient|id|value))?|undefined|unspecified|blank|empty"
    r"|n[./]d\.?|(not|no)[ _]?(available|known|given|recorded|applicable|id|data|rated)|anon|anonymi[sz]ed"
    r"|k\. ?a\.|unbekannt|ukendt|okänd|onbekend|inconnue?|desconocid[oa]|desconhecid[oa]|sconosciut[oa]"
)
NUMERIC_CODES = (-9999, -999, -99, -98, -88, -77, -9, -1, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9999, 99999)


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or holds what a program writes for an empty one."""
    return _WRITTEN_BY_PROGRAMS.fullmatch(text.lower()) is not None


def says_unknown(text: str) -> bool:
    """Whether a cell is missing, or holds what people type for that. Such a word may also be a category's name."""
    return is_missing(word := text.lower().strip("()[]<>")) or _TYPED_BY_PEOPLE.fullmatch(word) is not None


def stray_codes(numbers: np.ndarray) -> list[int]:
    """The usual codes for a missing value, such as 99, that lie further from the other numbers than those spread."""
    coded = np.isin(numbers, NUMERIC_CODES)
    others = numbers[~coded & ~np.isnan(numbers)]
    if not others.size:
        return []
    low, high = others.min(), others.max()
    # On a scale of whole numbers, -1, 0, 1 and 1, 5, 9 are ordinary. Beside probabilities, -1 is not.
    reach = np.nextafter(high - low, 0) if (others % 1).any() else (high - low or 10)
    return [int(code) for code in np.unique(numbers[coded]) if max(low - code, code - high) > reach]
