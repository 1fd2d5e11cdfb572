"""The run folder's layout and its `run.json`, as described in docs/reference/run-folder.md."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from fedmolar.dental.classes import task_of
from fedmolar.errors import InputError
from fedmolar.models.hub import Pin
from fedmolar.protocol.messages import Description
from fedmolar.protocol.plan import FinishedModel
from fedmolar.runs.upgrade import RUN_FORMAT, run_record
from fedmolar.settings.schema import WIDE, Settings, SharingLevel
from fedmolar_analysis.evidence.messages import NoisyHistogram
from fedmolar_analysis.files import read_json, unescape_cell, write_json, write_text
from fedmolar_analysis.results.records import ReferenceStandard
from fedmolar_analysis.task import Task

if TYPE_CHECKING:
    import pandas as pd

JOB_RESULTS = "fedmolar-results"  # An unfinished run folder inside an NVFlare job's own folder.
# In a startup kit. The kit is on NVFlare's import path, where a folder named `fedmolar` would hide this package.
DATA_FOLDER = "fedmolar-data"
ALL_DATA, ONE_PENALTY = "all-data", "one-penalty"  # The further studies that a model of all the data takes.
_ERROR_FILE = "error.txt"
_SEE_ERROR_FILE = f"The cause is in work/{_ERROR_FILE}."
_WHOLE_NUMBERS = ("label", "fold", "seed", "round", "epoch", "images")
_MEASURES = re.compile(
    r"(logit|probability)(_.+)?|decision|(train|validation)_(loss|accuracy|auc)|megabytes|(training_)?seconds"
    r"|penalty|weight|update_norm|cosine(_to_\w+)?|input_shift"
)


class SiteInfo(BaseModel):
    """What `run.json` holds of one site."""

    sharing: SharingLevel = "cases"
    device: str = "cpu"
    precision: str = "fp32"
    threads: int = 1
    counts: list[dict[str, Any]] = []
    data_hash: str = ""
    trains: bool = True

    @classmethod
    def of(cls, description: Description) -> SiteInfo:
        """Return what a site's `description` of itself tells."""
        return cls(
            sharing=description.sharing, data_hash=description.data_hash, trains=bool(description.training_cases)
        )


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
    """A run's `run.json`. Reports print its texts, so none but `error` may name a patient, a file or a path.

    Attributes:
        stages: What the study was before each growth. The first is the study as it was declared.
        models: If there are any, the run is a validation of these, and trains nothing.
        released: In a bounded study, its result: the noisy histogram of its one model, by that model's name.
        allow_training_images: Whether that validation accepts cases that are known to have trained a model.
        initial_weights: By variant, what its initial weights were, so that a change can be refused.
        view: The one that the data were found to have. `variants_of` gives the settings for it.
        warnings: How many warnings of each kind the data checks gave. Their texts are in `work/checks.txt`.
        incidents: What befell the study, such as a lost site.
        cautions: Doubts about the results themselves, which the report's first screen spells out.
        job_aborted: Whether the failure was NVFlare's ending the job.
    """

    format: int = RUN_FORMAT
    status: Literal["running", "complete", "failed"] = "running"
    error: str | None = None
    job_aborted: bool = False
    settings: Settings
    stages: list[Stage] = []
    models: list[FinishedModel] = []
    released: dict[str, NoisyHistogram] = {}
    allow_training_images: bool = False
    initial_weights: dict[str, Pin] = {}
    versions: dict[str, str] = {}
    data_hash: str = ""
    seconds: dict[str, float] = {}
    rounds_done: int = 0
    rounds_total: int = 0
    started: str = ""
    deployment: Deployment | None = None
    simulated: bool = True
    phantoms: bool = False
    classes: tuple[str, ...] = task_of(None).classes
    crop_recipe: str | None = None
    view: str = WIDE
    sites: dict[str, SiteInfo] = {}
    reference_standards: list[ReferenceStandard] = []
    notes: list[str] = []
    warnings: dict[str, int] = {}
    incidents: list[str] = []
    cautions: list[str] = []

    @property
    def tests_all(self) -> bool:
        """Whether its folds test every case."""
        return len(self.settings.split.chosen_folds) == self.settings.split.folds

    @property
    def task(self) -> Task:
        """What the run's models classify."""
        return task_of(self.classes, self.settings.data.ordered)


@dataclass(unsafe_hash=True)
class RunFolder:
    """The folder at `path`, of a study or a validation.

    Attributes:
        info_file: `run.json`.
        validation_file: What a validation tells other programs of itself.
        model_file: The one model to use, which stands alone.
        card_file: The model card.
        models: The folder of every model's file.
        tensorboard: The folder of the TensorBoard runs.
        cohort_file: The manifest of the phantoms that a run without data draws.
        work: The folder of checkpoints and logs, and of all that names the data's files.
        site_work: Where the simulated sites keep the snapshot of the data, their images and their state.
        features: Where they keep a frozen encoder's features. These outlast the run, so that it can grow.
        progress_file: The lines that the running study says, as JSON.
        manifests_file: The paths of the manifests, from which a later report can take a subgroup.
    """

    path: Path

    def __post_init__(self) -> None:
        self.info_file = self.path / "run.json"
        self.validation_file = self.path / "validation.json"
        self.model_file = self.path / "model.safetensors"
        self.card_file = self.path / "model-card.md"
        self.models = self.path / "models"
        self.tensorboard = self.path / "tensorboard"
        self.cohort_file = self.path / "cohort" / "manifest.csv"
        self.work = self.path / "work"
        self.site_work = self.work / "sites"
        self.features = self.work / "features"
        self.progress_file = self.work / "progress.jsonl"
        self.manifests_file = self.work / "manifests.json"

    @property
    def is_complete(self) -> bool:
        """Whether the folder holds a finished run or validation."""
        return (self.info_file.exists() or self.validation_file.exists()) and self.read_info().status == "complete"

    def read_info(self) -> RunInfo:
        """Return `run.json` in today's format, or raise InputError if there is none that can be read."""
        try:
            record = run_record(self.path)
            info = RunInfo.model_validate(record) if record["format"] == RUN_FORMAT else None
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} holds no run: it has no run.json.") from None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.info_file} is not a fedmolar run's run.json: {error}") from error
        if info is None:
            raise InputError(f"{self.info_file} has format {record['format']}. Upgrade fedmolar to open it.")
        if info.error == _SEE_ERROR_FILE and (self.work / _ERROR_FILE).exists():
            info.error = (self.work / _ERROR_FILE).read_text(encoding="utf-8")
        return info

    def write_info(self, info: RunInfo) -> None:
        """Write `info` as `run.json`. A simulated site's error may quote its data, so that text goes to `work/`."""
        record = info.model_dump(mode="json")
        if info.error and info.simulated:
            write_text(self.work / _ERROR_FILE, info.error)
            record["error"] = _SEE_ERROR_FILE
        write_json(self.info_file, record)

    def read_shared(self) -> dict[str, Any] | None:
        """Return what each site sent, or None where the run has per-case predictions."""
        path = self.path / "shared.json"
        return read_json(path) if path.exists() else None

    def read_table(self, name: str) -> pd.DataFrame | None:
        """Return the run's CSV file of this `name`, such as `training/history.csv`, or None if it has none."""
        import pandas as pd  # The controller uses this module too, and has no need of pandas.

        path = self.path / name
        if not path.exists():
            return None
        # split.csv carries the user's own columns, which stay text whatever they are called.
        is_split = name == "split.csv"
        try:
            table = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=unescape_cell)
            named = not is_split and table.columns.str.startswith("logit_").any()  # Its labels are classes' names.
            for column in table:
                if column in (("label", "fold") if is_split else _WHOLE_NUMBERS) and not (named and column == "label"):
                    table[column] = table[column].astype(int)
                elif not is_split and _MEASURES.fullmatch(column):
                    table[column] = table[column].replace("", "nan").map(float).astype(float)
                else:
                    table[column] = table[column].map(unescape_cell)
        except ValueError as error:
            raise InputError(f"{path} is no longer as fedmolar wrote it: {error}") from error
        return table
