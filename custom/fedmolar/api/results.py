"""`fedmolar.open_run`, and the results that it and the other functions return."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fedmolar.api.arguments import AnyPath, as_path
from fedmolar.errors import InputError, suggest
from fedmolar.reporting.cautions import cautions_of
from fedmolar.runs.folder import RunFolder
from fedmolar_analysis.files import unescape_cell

# Names that users chose. They stay text even where one reads 007 or NA.
_NAMES = ("model", "arm", "variant", "site", "worst_site", "first", "second", "column", "group", "note")


@dataclass(frozen=True)
class Results:
    """The finished run or validation in the folder `path`. Each table is read when it is asked for."""

    path: Path

    @property
    def report(self) -> Path:
        """The report's page."""
        return self.path / "report.html"

    @property
    def metrics(self) -> pd.DataFrame:
        """Every model's figures, by split and site."""
        return self.table("metrics")

    @property
    def predictions(self) -> pd.DataFrame | None:
        """Each model's score for each case, or None where single cases stayed at their sites."""
        return RunFolder(self.path).read_table("predictions.csv")

    @property
    def cautions(self) -> list[str]:
        """The doubts on the report's first screen, such as test cases that may have trained a model."""
        run = RunFolder(self.path)
        return cautions_of(run.read_info(), run.read_table("training/history.csv"))

    @property
    def model(self) -> Path | None:
        """The file of the one model to use, or None if no arm gives one model for all sites."""
        return path if (path := RunFolder(self.path).model_file).exists() else None

    @property
    def models(self) -> dict[str, Path]:
        """The model files, by their names without the suffix."""
        return {file.stem: file for file in sorted(RunFolder(self.path).models.glob("[!.]*.safetensors"))}

    def table(self, name: str) -> pd.DataFrame:
        """Return the report's table of this `name`, from tables/NAME.csv."""
        files = {file.stem: file for file in (self.path / "tables").glob("*.csv")}
        if name not in files:
            raise InputError(f"{self.path} has no table {name}. {suggest(name, files)}")
        return pd.read_csv(files[name], converters=dict.fromkeys(_NAMES, unescape_cell))


def open_run(path: AnyPath) -> Results:
    """Return the results of the finished run or validation at `path`.

    A simulator workspace or a downloaded job gets its report built first.
    """
    run = RunFolder(as_path(path).resolve())
    if not run.is_complete:
        from fedmolar.api.report import rebuild_report  # It loads PyTorch.

        run = rebuild_report(run.path)
    return Results(run.path)
