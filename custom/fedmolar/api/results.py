"""`fedmolar.open_run`, and the results that it and the other functions return."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fedmolar.api.arguments import AnyPath, as_path
from fedmolar.errors import InputError, suggest
from fedmolar.runs.folder import RunFolder
from fedmolar_analysis.files import read_json, unescape_cell

if TYPE_CHECKING:
    import pandas as pd

# Names that users chose. They stay text even where one reads 007 or NA.
_NAMES = ("model", "arm", "variant", "site", "worst_site", "first", "second", "column", "group", "note")


@dataclass(frozen=True)
class Results:
    """A finished run or validation. Each table is read from its folder when it is asked for."""

    path: Path

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def metrics(self) -> pd.DataFrame:
        return self.table("metrics")

    @property
    def predictions(self) -> pd.DataFrame | None:
        """None where single cases stayed at their sites."""
        return RunFolder(self.path).read_table("predictions.csv")

    @property
    def cautions(self) -> list[str]:
        """Doubts about the results themselves, such as test cases that may have trained a model."""
        return read_json(RunFolder(self.path).record_file).get("cautions", [])

    @property
    def models(self) -> dict[str, Path]:
        """The model files, by their names without the suffix."""
        return {file.stem: file for file in sorted(RunFolder(self.path).models.glob("[!.]*.safetensors"))}

    def table(self, name: str) -> pd.DataFrame:
        """The report's table tables/NAME.csv."""
        import pandas as pd

        files = {file.stem: file for file in (self.path / "tables").glob("*.csv")}
        if name not in files:
            raise InputError(f"{self.path} has no table {name}. {suggest(name, files)}")
        return pd.read_csv(files[name], converters=dict.fromkeys(_NAMES, unescape_cell))


def open_run(path: AnyPath) -> Results:
    """The results of a finished run or validation. A simulator workspace or downloaded job gets its report first."""
    run = RunFolder(as_path(path).resolve())
    if not (run.validation_file.exists() or (run.info_file.exists() and run.read_info().status == "complete")):
        from fedmolar.api.report import rebuild_report

        rebuild_report(run.path, pictures=None, allow_imports=())
    return Results(run.path)
