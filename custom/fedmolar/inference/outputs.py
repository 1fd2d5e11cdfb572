"""What `predict` and `export` share: a guarded output file, and what a user should know about the model."""

from __future__ import annotations

import os
from pathlib import Path

from fedmolar.errors import InputError
from fedmolar.models.model_file import ModelInfo


def claim_file(path: Path, suffix: str | None, force: bool) -> None:
    """Refuse, before any work, an output that cannot be written or would replace a file unasked."""
    if path.is_dir() or suffix not in (None, path.suffix.lower()):
        raise InputError(f"--out must name a {f'{suffix} ' if suffix else ''}file, but is {path}.")
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Choose another name, or add --force to replace it.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you may write to.")


def cautions(info: ModelInfo) -> list[str]:
    found = []
    if info.phantoms:
        found.append("This model was trained on phantoms, so its scores say nothing about a patient.")
    if info.slope is None or info.intercept is None:
        found.append("This model has no calibration, so its probability is the network's own and may be far off.")
    if info.threshold is None:
        found.append("This model has no threshold, so it makes no decision.")
    return found + ([f"The model file says: {info.note}"] if info.note else [])
