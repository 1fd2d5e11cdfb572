"""Finding out which data trained a model file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fedmolar.data.fingerprint import file_hash
from fedmolar.errors import InputError
from fedmolar.models.origin import Origin, SiteUse
from fedmolar.models.tensor_files import load_record
from fedmolar.protocol.plan import StudyPlan
from fedmolar.runs.folder import RunFolder

if TYPE_CHECKING:
    from fedmolar.data.snapshot import Snapshot
    from fedmolar.models.model_file import ModelInfo


def origin_of_weights(weights: str) -> Origin | None:
    """What trained the file that `model.weights` names; None if that is no fedmolar model."""
    path = Path(weights).expanduser()
    record = load_record(path) if path.is_file() else None
    if not isinstance(record, dict) or "format" not in record:
        return None
    if record.get("origin"):
        return Origin.model_validate(record["origin"])
    return Origin(sites=_uses_in_run(RunFolder(path.resolve().parent.parent), record), complete=False)


def _uses_in_run(run: RunFolder, model: dict) -> tuple[SiteUse, ...]:
    """A model file of format 1 does not say what trained it, but the run folder that it still lies in does."""
    try:
        info = run.read_info()
    except InputError:
        return ()
    trainers, split = [site for site, about in info.sites.items() if about.trains], info.settings.split
    plan = StudyPlan(settings=info.settings, sites=tuple(info.sites) or ("",))
    for training in plan.trainings(trainers):
        if all(model.get(name) == value for name, value in training.columns.items()):
            sites = [training.home] if training.home in trainers else plan.training_sites(training.variant, trainers)
            how = {"seed": split.seed, "folds": split.folds, "fold": training.fold}
            return tuple(SiteUse(data_hash=info.sites[site].data_hash, site=site, **how) for site in sites)
    return ()


class Reuse(NamedTuple):
    """How many of some images a model's own study had at its training sites."""

    trained: int  # For training, or for choosing its threshold and calibration.
    tested: int
    complete: bool  # Whether every image that trained the model could be compared.


def reuse_of_images(path: Path, model: ModelInfo, snapshot: Snapshot) -> Reuse | None:
    """A model file names no image, so this is known only while it lies in its run folder, beside split.csv."""
    run = RunFolder(path.resolve().parent.parent)
    try:
        info, split = run.read_info(), run.read_table("split.csv")
    except InputError:
        return None
    uses = model.origin.sites if model.origin else ()
    own = [use for use in uses if use.site in info.sites and info.sites[use.site].data_hash == use.data_hash]
    if split is None or not own:
        return None
    rows = split[split["site"].isin([use.site for use in own])]
    held_out = rows["image"][(rows["fold"] == model.fold) & (rows["split"] == "test")]
    sizes = {Path(image).stat().st_size for image in snapshot.cases["image"]}
    complete = bool(model.origin and model.origin.complete) and len(own) == len(uses)
    trained: set[str] = set()
    tested: set[str] = set()
    for image, was_held_out in dict(zip(rows["image"], rows["image"].isin(held_out), strict=True)).items():
        if not (file := run.path / image).is_file():
            complete = False
        elif file.stat().st_size in sizes:  # Reading every image of a large study would take minutes.
            (tested if was_held_out else trained).add(file_hash(file))
    trained_count, tested_count = (sum(known in found for known in snapshot.hashes) for found in (trained, tested))
    return Reuse(trained_count, tested_count, complete)
