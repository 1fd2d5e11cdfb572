"""The cases that manifests hold, and the problems found with them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.tables.table import DataWarning, name_rows
from fedmolar.errors import InputError
from fedmolar.settings.schema import WIDE
from fedmolar_analysis.results.records import ReferenceStandard
from fedmolar_analysis.task import Task

COLUMNS = ("image", "label", "site", "patient", "split", "subclass")
REREAD = "reread"  # The column in which `fedmolar review` marks the cases to be labelled again.
_LISTED_PROBLEMS = 200


@dataclass
class Manifest:
    """A study's cases while they are checked. If there are errors, a label may be -1 and there may be no cases.

    Attributes:
        task: What the labels are.
        cases: COLUMNS, then the user's other columns as text; indexed from 0 in file order.
        origins: Each case's table and row, or folder and file.
        standards: How the labels were made, where that is known.
        notes: How the data were read, in sentences that name no patient or file.
        warnings: What the user should look at.
        errors: What must be mended before a run.
        splits: By fold, each case's split.
        hashes: By image path, the SHA-256 of the bytes that were checked.
        traits: By image path, what `Appearance` sums up.
        view: That of all the images.
    """

    task: Task
    cases: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=list(COLUMNS)))
    origins: list[tuple[Path, int | str]] = field(default_factory=list)
    standards: list[ReferenceStandard] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[DataWarning] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    splits: dict[int, pd.Series] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    traits: dict[str, np.ndarray] = field(default_factory=dict)
    view: str = WIDE

    @property
    def is_phantom(self) -> pd.Series:
        """Whether each case was drawn by a program."""
        return self.cases.get("source", pd.Series("", self.cases.index)).str.lower().eq("phantom")

    def where(self, cases: Iterable[int]) -> str:
        """Return the start of a message about these `cases`, such as `a.csv, rows 3, 8 and b.csv, row 2`."""
        rows: dict[Path, list[int | str]] = {}
        for path, row in (self.origins[case] for case in sorted(cases)):
            rows.setdefault(path, []).append(row)
        return " and ".join(f"{path}, {name_rows(numbers)}" for path, numbers in rows.items())

    def refuse(self, cases: Iterable[int], problem: str) -> None:
        """Record this `problem` as an error of the `cases`, if there are any."""
        if cases := list(cases):
            self.errors.append(f"{self.where(cases)}: {problem}")

    def warn(self, cases: Iterable[int], kind: str, problem: str) -> None:
        """Record this `problem` as a warning of some `kind` about the `cases`, if there are any."""
        if cases := list(cases):
            self.warnings.append(DataWarning(kind, len(cases), f"{self.where(cases)}: {problem}"))

    def raise_errors(self) -> None:
        """Raise one InputError that lists the errors, if there are any."""
        if len(self.errors) == 1:
            raise InputError(self.errors[0])
        if self.errors:
            lines = [f"- {error}" for error in self.errors[:_LISTED_PROBLEMS]]
            rest = ["`fedmolar check` lists the rest."] if len(self.errors) > _LISTED_PROBLEMS else []
            raise InputError("\n".join([f"The data has {len(self.errors):,} problems:", *lines, *rest]))
