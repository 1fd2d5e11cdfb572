"""Writing files so that a kill leaves no half of one, and a user's text stays text."""

from __future__ import annotations

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

PARTIAL_PREFIX = ".partial-"
# Text that already starts with apostrophes gains one more, so that escaping can be undone exactly.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` as indented JSON. NaN is refused."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Return what the JSON file at `path` holds."""
    return json.loads(path.read_text(encoding="utf-8"))


def escape_cell(value: Any) -> Any:
    """Return a cell's `value`, with an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def unescape_cell(text: str) -> str:
    """Return the `text` of a cell as it was before `escape_cell`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a `table` to `path` as UTF-8 CSV, at full precision and with missing values as empty cells."""
    import pandas as pd  # Commands that only parse their options import this module too.

    escaped = table.rename(columns=escape_cell)
    for column in escaped.select_dtypes(exclude=["number", "bool"]):
        # Not `map`, which would turn whole numbers beside empty cells into 38.0.
        escaped[column] = pd.Series(map(escape_cell, escaped[column]), escaped.index, dtype=object)
    with atomic(path) as partial:
        escaped.to_csv(partial, index=False, lineterminator="\n")


def safe_name(text: str) -> str:
    """Return a file name for any `text`. Where characters had to go, a hash keeps different texts apart."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:48]
    if plain and plain == text:
        return plain
    return f"{plain or 'name'}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
