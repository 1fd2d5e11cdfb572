"""How a radiograph's name is recognised after a tool or a spreadsheet has changed it."""

from __future__ import annotations

import re
from urllib.parse import unquote

from fedmolar.data.file_names import plain_stem
from fedmolar.data.tables.reading import identifier

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)(?=.)")  # Label Studio's.


def name_parts(name: str) -> tuple[str, ...]:
    """A file's name or path as it is matched: its folders and stem, in any case and with any image suffix."""
    *folders, last = identifier(name).casefold().replace("\\", "/").split("/")
    return *(part for part in folders if part not in ("", ".", "..")), plain_stem(last)


def before_upload(name: str) -> str:
    """The stem that a file had before Label Studio gave it a prefix or put it in an address such as `?d=a%5C7.png`."""
    stem = _UPLOAD_PREFIX.sub("", name_parts(name)[-1].removeprefix("?d="))
    return name_parts(unquote(stem))[-1]


def loose_stem(stem: str) -> str:
    """One spelling for a stem and what it becomes: uploads replace punctuation, and spreadsheets drop zeros."""
    return re.sub(r"[\W_]+", "-", stem.casefold()).strip("-").lstrip("0")
