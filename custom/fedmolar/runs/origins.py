"""Finding out which data trained a model file."""

from __future__ import annotations

from pathlib import Path

from fedmolar.errors import InputError
from fedmolar.models.origin import Origin, SiteUse
from fedmolar.models.tensor_files import load_record
from fedmolar.protocol.plan import StudyPlan
from fedmolar.runs.folder import RunFolder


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
