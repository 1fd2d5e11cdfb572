"""The run folder's layout and its `run.json`, as described in docs/run-folder.md."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ValidationError

from fedmolar.errors import InputError
from fedmolar.protocol.messages import Description
from fedmolar.settings.schema import Settings, SharingLevel
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import read_json, unescape_cell, write_json
from fedmolar_analysis.reference_standard import ReferenceStandard

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
JOB_RESULTS = "fedmolar-results"  # An unfinished run folder inside an NVFlare job's own folder.
# In a startup kit. The kit is on NVFlare's import path, where a folder named `fedmolar` would hide this package.
DATA_FOLDER = "fedmolar-data"
OUTPUTS = (
    *("split.csv", "predictions.csv", "shared.json", "report.html", "report.docx", "model-card.md"),
    *("models", "training", "tensorboard", "tables", "figures"),
)
_WHOLE_NUMBERS = ("label", "fold", "seed", "round", "epoch", "images")
_MEASURES = (
    *("logit", "train_loss", "validation_loss", "validation_accuracy", "validation_auc", "megabytes", "seconds"),
    *("weight", "update_norm", "cosine_to_aggregate", "cosine_to_others", "input_shift", "cosine", "training_seconds"),
    *("penalty", "probability", "decision"),
)


class SiteInfo(BaseModel):
    sharing: SharingLevel = "cases"
    device: str = "cpu"
    precision: str = "fp32"
    threads: int = 1
    counts: list[dict[str, Any]] = []
    data_hash: str = ""
    trains: bool = True

    @classmethod
    def of(cls, description: Description) -> SiteInfo:
        trains = bool(description.training_cases)
        return cls(sharing=description.sharing, data_hash=description.data_hash, trains=trains)


class Deployment(BaseModel):
    """What `submit --resume` needs to find its study again on the server."""

    id: str
    sites: list[str]


class Stage(BaseModel):
    """What a study was before it grew."""

    settings: Settings
    finished: bool  # Whether its results could be seen.
    until: str


class RunInfo(BaseModel):
    format: int = FORMAT
    status: Literal["running", "complete", "failed"] = "running"
    error: str | None = None
    job_aborted: bool = False  # Whether the failure was NVFlare's ending the job.
    settings: Settings
    stages: list[Stage] = []  # The first is the study as it was declared.
    versions: dict[str, str] = {}
    data_hash: str = ""
    seconds: dict[str, float] = {}
    rounds_done: int = 0
    rounds_total: int = 0
    started: str = ""
    deployment: Deployment | None = None
    simulated: bool = True
    phantoms: bool = False
    classes: tuple[str, str] = MOLAR_CLASSES
    crop_recipe: str | None = None
    sites: dict[str, SiteInfo] = {}
    reference_standards: list[ReferenceStandard] = []
    notes: list[str] = []
    warnings: list[str] = []
    cautions: list[str] = []  # Doubts about the results themselves, which the report's first screen spells out.


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def info_file(self) -> Path:
        return self.path / "run.json"

    @property
    def validation_file(self) -> Path:
        """Takes the place of `run.json` in the folder of a validation, and is written last."""
        return self.path / "validation.json"

    @property
    def record_file(self) -> Path:
        return self.validation_file if self.validation_file.exists() else self.info_file

    @property
    def models(self) -> Path:
        return self.path / "models"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def site_work(self) -> Path:
        """Where the simulated sites keep the snapshot of the data, their caches and their state."""
        return self.work / "sites"

    @property
    def kept_maps(self) -> Path:
        return self.work / "maps"

    @property
    def lock_file(self) -> Path:
        return self.work / "command.lock"

    @property
    def progress_file(self) -> Path:
        return self.work / "progress.jsonl"

    def read_info(self) -> RunInfo:
        try:
            values = read_json(self.info_file)
            if values["format"] != FORMAT:
                raise InputError(f"{self.info_file} has format {values['format']}. Upgrade fedmolar to open it.")
            return RunInfo.model_validate(values)
        except InputError:
            raise
        except FileNotFoundError:
            holds = "a validation, and no run" if self.validation_file.exists() else "no run: it has no run.json"
            raise InputError(f"{self.path} holds {holds}.") from None
        except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
            raise InputError(f"{self.info_file} is not a fedmolar run's run.json: {error}") from error

    def write_info(self, info: RunInfo) -> None:
        write_json(self.info_file, info.model_dump(mode="json"))

    def read_shared(self) -> dict[str, Any] | None:
        """What each site sent, where the run has no per-case predictions."""
        path = self.path / "shared.json"
        return read_json(path) if path.exists() else None

    def read_table(self, name: str) -> pd.DataFrame | None:
        """One of the run's own CSV files, such as `training/history.csv`; None where the run has none."""
        import pandas as pd  # The controller uses this module too, and has no need of pandas.

        path = self.path / name
        if not path.exists():
            return None
        # split.csv carries the user's own columns, which stay text whatever they are called.
        whole, measures = (("label", "fold"), ()) if name == "split.csv" else (_WHOLE_NUMBERS, _MEASURES)
        try:
            table = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=unescape_cell)
            for column in table:
                if column in whole:
                    table[column] = table[column].astype(int)
                elif column in measures:
                    table[column] = table[column].replace("", "nan").map(float).astype(float)
                else:
                    table[column] = table[column].map(unescape_cell)
        except ValueError as error:
            raise InputError(f"{path} is no longer as fedmolar wrote it: {error}") from error
        return table
