"""Reading an annotation file."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from fedmolar.data.limits import MAX_ANNOTATION_BYTES


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise ValueError(f"it is past the limit of {MAX_ANNOTATION_BYTES:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error})") from error
