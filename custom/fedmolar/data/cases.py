"""The cases that manifests hold, and the problems found with them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.tables.table import Remarks, name_rows
from fedmolar.errors import InputError
from fedmolar.settings.schema import WIDE
from fedmolar_analysis.results.records import ReferenceStandard
from fedmolar_analysis.task import Task

COLUMNS = ("image", "label", "site", "patient", "split", "subclass")
# A pattern for the columns that hold for one view only. In a study of another, the wide view's get the suffix _wide.
OF_ONE_VIEW = "image|crop_recipe|roi_(?:left|top|right|bottom)"
REREAD = "reread"  # The column in which `fedmolar review` marks the cases to be labelled again.
_LISTED_PROBLEMS = 200


@dataclass
class Manifest(Remarks):
    """A study's cases while they are checked. If there are errors, a label may be -1 and there may be no cases.

    Attributes:
        task: What the labels are.
        cases: COLUMNS, then the user's other columns as text; indexed from 0 in file order.
        origins: Each case's table and row, or folder and file.
        standards: How the labels were made, where that is known.
        splits: By fold, each case's split.
        hashes: By image path, the SHA-256 of the bytes that were checked.
        traits: By image path, what `Appearance` sums up.
        view: That of all the images.
    """

    task: Task
    cases: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=list(COLUMNS)))
    origins: list[tuple[Path, int | str]] = field(default_factory=list)
    standards: list[ReferenceStandard] = field(default_factory=list)
    splits: dict[int, pd.Series] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    traits: dict[str, np.ndarray] = field(default_factory=dict)
    view: str = WIDE

    @property
    def is_phantom(self) -> pd.Series:
        """Whether each case was drawn by a program."""
        return self.cases.get("source", pd.Series("", self.cases.index)).str.lower().eq("phantom")

    def where(self, rows: Iterable[int]) -> str:
        """Return the start of a message about these `rows` of `cases`, such as `a.csv, rows 3, 8 and b.csv, row 2`."""
        files = groupby((self.origins[row] for row in sorted(rows)), key=itemgetter(0))
        return " and ".join(f"{path}, {name_rows(row for _, row in origins)}" for path, origins in files)

    def refuse(self, cases: Iterable[int], problem: str) -> None:
        """Record this `problem` as an error of the `cases`, if there are any."""
        if cases := list(cases):
            self.errors.append(f"{self.where(cases)}: {problem}")

    def raise_errors(self) -> None:
        """Raise one InputError that lists the errors, if there are any."""
        if len(self.errors) == 1:
            raise InputError(self.errors[0])
        if self.errors:
            lines = [f"- {error}" for error in self.errors[:_LISTED_PROBLEMS]]
            rest = ["`fedmolar check` lists the rest."] if len(self.errors) > _LISTED_PROBLEMS else []
            raise InputError("\n".join([f"The data has {len(self.errors):,} problems:", *lines, *rest]))
