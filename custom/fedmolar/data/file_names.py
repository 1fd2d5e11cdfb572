"""What an image file's name says about the picture that it came from."""

from __future__ import annotations

import re
from pathlib import PureWindowsPath

import pandas as pd

from fedmolar.data.images.reading import IMAGE_SUFFIXES

# Roboflow exports `a.png` as `a_png.rf.HASH.jpg`, with another hash for each augmented copy.
# An export that is uploaded again gains a second mark, and the dots of the first may become dashes.
_ROBOFLOW_MARK = re.compile(
    r"(?:_(?:jpe?g|png|bmp|tiff?|webp|avif|dcm))*(?:\.rf\.[0-9a-z]{6,}|[-_]rf[-_][0-9a-f]{32})", re.IGNORECASE
)


def plain_stem(name: str) -> str:
    """Return a file's `name` without folders and image suffix. Other suffixes stay, as DICOM's names have dots."""
    path = PureWindowsPath(name)  # Splits at either kind of slash.
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name


def source_stem(name: str) -> str:
    """Return the stem of the picture that the file of this `name` came from, which its augmented copies share."""
    stem = plain_stem(name)
    return _ROBOFLOW_MARK.sub("", stem) or stem


def shared_sources(names: pd.Series) -> pd.Series:
    """Return, for those of the files' `names` that share a picture with an augmented copy, that picture's stem."""
    distinct = names.unique()
    copied = {source_stem(name) for name in distinct if "rf" in name and source_stem(name) != plain_stem(name)}
    sources = pd.Series({name: source_stem(name) for name in distinct if copied}, dtype=object)
    return names.map(sources[sources.isin(copied) & sources.duplicated(keep=False)]).dropna().astype(object)
