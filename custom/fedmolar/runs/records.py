"""What a job leaves in `work/`, from which the run folder is then assembled. A site keeps its own the same way."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fedmolar.data.fingerprint import digest
from fedmolar.data.images.appearance import Appearance
from fedmolar.data.images.preprocessing import PREPROCESSING_VERSION
from fedmolar.errors import InputError
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import Origin
from fedmolar.models.tensor_files import Arrays, DamagedFile, load_arrays, load_record, save_arrays
from fedmolar.protocol.messages import CaseList, CurvePoint, Scores
from fedmolar.protocol.plan import Training
from fedmolar.runs.folder import RunFolder
from fedmolar.settings.schema import ImageSettings, Settings
from fedmolar.strategies import EXACT
from fedmolar_analysis.files import read_json, safe_name, write_json

SIGNALS = ("update_norm", "cosine_to_aggregate", "cosine_to_others", "input_shift")  # Of each row in `updates`.


class Result(BaseModel):
    """One training's progress and, once it is finished, its scores."""

    training: Training
    kind: str
    architecture: str
    design: Architecture | None = None
    origin: Origin | None = None
    appearance: Appearance | None = None
    encoder: str = ""  # Set for a head on a frozen encoder, as are the next two.
    penalty: float | None = None
    summed_sites: list[str] = []
    has_site_models: bool = False  # At the server: a personalised arm's sites were scored by models of their own.
    epsilon: float | None = None
    delta: float | None = None
    image: ImageSettings
    local_epochs: int
    rounds_done: int = 0
    state_rounds: dict[str, int] = {}
    curves: dict[str, dict[int, dict[str, float]]] = {}  # By site, then epoch.
    updates: list[dict[str, Any]] = []
    similarity: list[dict[str, Any]] = []
    scores: dict[str, Scores] = {}
    scored_at: list[str] = []  # Also the sites that keep their scores to themselves.
    megabytes: float = 0
    seconds: float = 0
    training_seconds: float = 0
    images: int = 0

    @classmethod
    def begin(cls, training: Training, settings: Settings) -> Result:
        """Return the empty result of `training`, under the `settings` of its variant."""
        noisy = training.arm == EXACT and settings.privacy.epsilon
        return cls(
            training=training,
            kind=training.kind,
            architecture=settings.model.name,
            epsilon=settings.privacy.epsilon if noisy else None,
            delta=settings.privacy.delta if noisy else None,
            image=settings.image,
            local_epochs=settings.train.local_epochs,
        )

    def add_curve(self, site: str, points: list[CurvePoint]) -> None:
        """Add these `points` to the curve of `site`."""
        for point in points:
            self.curves.setdefault(site, {}).setdefault(point.epoch, {}).update(point.figures)


class Records:
    """The records in the work/ of `run`. `completion_mark` exists once the job has done everything."""

    def __init__(self, run: RunFolder) -> None:
        self.folder = run.work / "records"
        self.completion_mark = self.folder / "complete.json"

    def checkpoint(self, training: Training) -> Path:
        """Return the file that holds the last saved round of `training`."""
        return self.folder / training.key / "checkpoint.safetensors"

    def read_result(self, training: Training) -> Result | None:
        """Return the result of `training`, or None if it has not finished."""
        path = self.folder / training.key / "result.json"
        return _read_result(path) if path.exists() else None

    def write_result(self, result: Result) -> None:
        """Store `result`, by which its training counts as finished."""
        write_json(self.folder / result.training.key / "result.json", result.model_dump(mode="json"))

    def results(self) -> list[Result]:
        """Return the result of every finished training, in a fixed order."""
        return [_read_result(path) for path in sorted(self.folder.glob("*/result.json"))]

    def write_model(self, training: Training, weights: Arrays, site: str | None = None) -> None:
        """Store the final `weights` of `training`, or those of one `site` in a personalised arm."""
        save_arrays(self.folder / training.key / f"model-{safe_name(site or 'all')}.safetensors", weights, site)

    def has_model(self, training: Training) -> bool:
        """Return whether final weights of `training` are stored."""
        return any((self.folder / training.key).glob("model-*.safetensors"))

    def models(self, training: Training) -> Iterator[tuple[str | None, Arrays]]:
        """Yield the final weights of `training`, each with its site if the arm is personalised."""
        for path in sorted((self.folder / training.key).glob("model-*.safetensors")):
            try:
                yield load_record(path, verify=False), load_arrays(path)
            except DamagedFile as error:
                raise _damaged(path) from error

    def encoder_file(self, encoder: str) -> Path:
        """Return the file that holds the weights of the `encoder` with this id, however many heads stand on it."""
        return self.folder / f"encoder-{safe_name(encoder)}.safetensors"

    def write_cases(self, cases: dict[str, CaseList]) -> None:
        """Store the `cases` that each site has listed."""
        write_json(self.folder / "cases.json", {site: own.model_dump(mode="json") for site, own in cases.items()})

    def read_cases(self) -> dict[str, CaseList]:
        """Return the cases that each site has listed."""
        return {site: CaseList.model_validate(own) for site, own in read_json(self.folder / "cases.json").items()}


def features_file(folder: Path, encoder: str, image: ImageSettings, data_hash: str, one_by_one: bool = False) -> Path:
    """Return where `folder` keeps the features of one site's cases.

    Args:
        folder: A run's `features`, or a cache.
        encoder: The id of their encoder.
        image: How the images were prepared.
        data_hash: The site's.
        one_by_one: Whether each image was encoded by itself.
    """
    manner = ["one image at a time"] * one_by_one
    return folder / f"{digest([encoder, PREPROCESSING_VERSION, image.model_dump(), data_hash, *manner])}.safetensors"


def _read_result(path: Path) -> Result:
    try:
        return Result.model_validate(read_json(path))
    except ValueError as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Delete its folder, and --resume trains that one model again.")
