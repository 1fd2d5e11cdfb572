"""The cases that manifests hold, and the problems found with them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.splits import assign_splits
from fedmolar.data.tables.reading import name_rows
from fedmolar.errors import InputError
from fedmolar.settings.loading import sets_epsilon
from fedmolar.settings.schema import Settings
from fedmolar_analysis.reference_standard import ReferenceStandard

COLUMNS = ("image", "label", "site", "patient", "split", "subclass")
_LISTED_PROBLEMS = 200


@dataclass
class Manifest:
    """A study's cases, and where each came from."""

    cases: pd.DataFrame  # COLUMNS, then the user's other columns as text; indexed from 0 in file order.
    classes: tuple[str, str]
    notes: list[str] = field(default_factory=list)
    # Each case's table and row, or folder and file.
    origins: list[tuple[Path, int | str]] = field(default_factory=list)
    standards: list[ReferenceStandard] = field(default_factory=list)  # How the labels were made, where that is known.

    @property
    def crop_recipe(self) -> str | None:
        """How `fedmolar crop` cut the images, if every row says the same."""
        recipes = set(self.cases.get("crop_recipe", ()))
        return (recipes.pop() or None) if len(recipes) == 1 else None

    @property
    def phantoms(self) -> bool:
        return "source" in self.cases and bool(self.cases["source"].str.lower().eq("phantom").any())

    def where(self, cases: Iterable[int]) -> str:
        """The start of a message about some cases, such as `a.csv, rows 3, 8 and b.csv, row 2`."""
        rows: dict[Path, list[int | str]] = {}
        for path, row in (self.origins[case] for case in sorted(cases)):
            rows.setdefault(path, []).append(row)
        return " and ".join(f"{path}, {name_rows(numbers)}" for path, numbers in rows.items())


@dataclass
class Checked:
    """A manifest and what is wrong with it. While there are errors, a label may be -1 and there may be no cases."""

    manifest: Manifest
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)  # By image path: the SHA-256 of the bytes that were checked.
    traits: dict[str, np.ndarray] = field(default_factory=dict)  # By image path; see images/appearance.py.
    _splits: dict[tuple, dict[int, pd.Series]] = field(default_factory=dict, init=False, repr=False)

    def splits(self, settings: Settings) -> dict[int, pd.Series]:
        """By fold, each case's split. It is dealt once, so a study uses the very split that was checked."""
        key, cases = (settings.split, settings.federation.test_only, sets_epsilon(settings)), self.manifest.cases
        if key not in self._splits:
            self._splits[key] = {fold: assign_splits(cases, settings, fold) for fold in settings.split.chosen_folds}
        return self._splits[key]

    def raise_errors(self) -> None:
        if len(self.errors) == 1:
            raise InputError(self.errors[0])
        if self.errors:
            lines = [f"- {error}" for error in self.errors[:_LISTED_PROBLEMS]]
            if len(self.errors) > _LISTED_PROBLEMS:
                lines.append("`fedmolar check` lists the rest.")
            raise InputError("\n".join([f"The data has {len(self.errors):,} problems:", *lines]))


def free_name(name: str, cases: pd.DataFrame) -> str:
    """The name under which a user's column is kept when its own is taken."""
    return free_name(f"manifest_{name}", cases) if name in cases else name
