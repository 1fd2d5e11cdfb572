"""Hashes that tell whether data have changed, wherever the files have been moved."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_hash(file: str | Path) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def arrays_hash(arrays: Mapping[str, np.ndarray]) -> str:
    checksum = hashlib.sha256()
    for name in sorted(arrays):
        checksum.update(arrays[name].tobytes())
    return checksum.hexdigest()


def site_hash(cases: pd.DataFrame, image_hashes: Sequence[str]) -> str:
    return digest([digest(list(image_hashes)), cases[["label", "patient", "split"]].to_numpy().tolist()])


def study_hash(site_hashes: Mapping[str, str]) -> str:
    return digest(dict(site_hashes))


def pseudonym(patient_id: str) -> str:
    """Return the name under which the patient with this DICOM `patient_id` appears in a study's tables."""
    return f"dicom-{digest(patient_id)[:16]}"
