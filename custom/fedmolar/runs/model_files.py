"""The door through which model files of any format are opened, and what their run folder tells of their data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import ValidationError

from fedmolar.data.fingerprint import file_hash
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import (
    ModelInfo,
    Origin,
    TrainedModel,
    read_record,
    read_weights,
)
from fedmolar.models.tensor_files import load_record
from fedmolar.protocol.plan import FinishedModel
from fedmolar.runs.folder import ALL_DATA, RunFolder
from fedmolar.runs.provenance import kept_snapshot
from fedmolar.runs.tables import split_table
from fedmolar.runs.upgrade import model_record
from fedmolar_analysis.render.wording import listing

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from fedmolar.data.snapshot import Snapshot


def read_model_info(path: Path) -> ModelInfo:
    """Return the description in the model file at `path`, in today's format, or raise InputError."""
    record = read_record(path)
    try:
        return ModelInfo.model_validate(model_record(path, record))
    except ValidationError as error:
        raise InputError(f"{path} has a damaged description: {error}") from error


def load_model(path: Path, allow_import: str | None = None, device: torch.device | str = "cpu") -> TrainedModel:
    """Return the model in the file at `path`, on `device` and ready to score.

    A file must not choose code to run, so a network given by import path loads only if `allow_import` repeats it.
    """
    # Imported here because the server reads descriptions of models, and needs no torch.
    import torch

    from fedmolar.models.networks import build_network
    from fedmolar.models.weights import load_weights

    info, weights = read_model_info(path), read_weights(path)
    design = info.design or Architecture(name=info.architecture)
    if is_import_path(design.name) and design.name != allow_import:
        raise InputError(f"{path} needs the code {design.name}. If you trust it, name it with --allow-import.")
    network = build_network(design, info.task.outputs)
    try:
        load_weights(network, weights)
    except (RuntimeError, TypeError) as error:
        versions = ", ".join(f"{library} {number}" for library, number in info.versions.items())
        advice = f" It was saved under {versions}: install those." if versions else ""
        raise InputError(f"The weights in {path} do not fit its architecture, {design.name}.{advice}") from error
    return TrainedModel(network.to(memory_format=torch.channels_last).to(device).eval(), info)


def model_files(run: RunFolder) -> dict[Path, ModelInfo]:
    """Return the model files in the models/ of `run`, with their descriptions. Damaged or foreign ones are left out."""
    files = {}
    for path in sorted(run.models.glob("[!.]*.safetensors")):
        with suppress(InputError):
            files[path] = read_model_info(path)
    return files


def origin_of_weights(weights: str) -> Origin | None:
    """Return what trained the file that `weights`, the value of `model.weights`, names; None for no fedmolar model."""
    path = Path(weights).expanduser()
    record = load_record(path) if path.is_file() else None
    if not isinstance(record, dict) or "format" not in record:
        return None
    return read_model_info(path).origin or Origin(complete=False)


class Reuse(NamedTuple):
    """How many of some images a model's own study had at its training sites."""

    trained: int  # For training, or for choosing its threshold and calibration.
    tested: int
    complete: bool  # Whether every image that trained the model could be compared.


def reuse_of_images(path: Path, model: ModelInfo, snapshot: Snapshot) -> Reuse | None:
    """Return how many images of the `snapshot` the `model` at `path` has met, or None if that cannot be told.

    A model file names no image, so this is known only while it lies in the folder that `run` or `finalize` made.
    """
    folder = path.resolve().parent
    run = RunFolder(
        next((each for each in (folder / ALL_DATA, folder) if RunFolder(each).info_file.exists()), folder.parent)
    )
    try:
        info, kept = run.read_info(), kept_snapshot(run)
        split = split_table(kept) if kept else run.read_table("split.csv")
    except InputError:
        return None
    uses = model.origin.sites if model.origin else ()
    own = [use for use in uses if use.site in info.sites and info.sites[use.site].data_hash == use.data_hash]
    if split is None or not own:
        return None
    rows = split[split["site"].isin([use.site for use in own])]
    hashes = dict(zip(kept.cases["image"], kept.hashes, strict=True)) if kept else _hashes_in_place(run, rows)
    held_out = set(rows["image"][(rows["fold"] == model.fold) & (rows["split"] == "test")])
    trained = {hashes.get(image) for image in set(rows["image"]) - held_out}
    tested = {hashes.get(image) for image in held_out}
    complete = bool(model.origin and model.origin.complete) and len(own) == len(uses) and None not in trained | tested
    return Reuse(
        trained=sum(known in trained for known in snapshot.hashes),
        tested=sum(known in tested for known in snapshot.hashes),
        complete=complete,
    )


def _hashes_in_place(run: RunFolder, cases: pd.DataFrame) -> dict[str, str]:
    """For a folder without a snapshot, such as an earlier version's: of those images that are still where they were."""
    return {image: file_hash(run.path / image) for image in set(cases["image"]) if (run.path / image).is_file()}


def refuse_training_images(
    models: Sequence[FinishedModel], data_hashes: Mapping[str, str], reuse: Mapping[str, Reuse | None] | None = None
) -> None:
    """Raise InputError if a validation's cases are known to have trained or tuned one of its models.

    Args:
        models: Those to be validated.
        data_hashes: Of the cases, by site.
        reuse: By model, where the image files themselves could be compared.
    """
    for model in models:
        own = {use.data_hash for use in model.info.origin.sites} if model.info.origin else set()
        sites = [site for site, known in data_hashes.items() if known in (*own, *model.info.recalibrated_on)]
        images = (reuse or {}).get(model.name)
        if sites or (images and images.trained):
            which = f"{images.trained:,} of these images" if images and images.trained else f"cases of {listing(sites)}"
            raise InputError(
                f"{model.name} was trained or tuned on {which}, so its figures would be too good. Leave those out, or "
                "add --allow-training-images."
            )
