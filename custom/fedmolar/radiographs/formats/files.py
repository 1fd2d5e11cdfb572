"""Reading an annotation file's text."""

from __future__ import annotations

from pathlib import Path

from fedmolar.data.limits import MAX_ANNOTATION_BYTES


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise ValueError(f"it is past the limit of {MAX_ANNOTATION_BYTES:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text") from error
