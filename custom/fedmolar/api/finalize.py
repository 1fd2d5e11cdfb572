"""`fedmolar finalize`: after cross-validation, an arm's model of all the data."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fedmolar.api.arguments import DATA_READING
from fedmolar.api.run import simulate_study
from fedmolar.api.submit import submit_study
from fedmolar.dental.study_data import read_data
from fedmolar.errors import InputError, RunFailed, suggest
from fedmolar.protocol.learners import learner_of
from fedmolar.reporting.model_card import final_model_card
from fedmolar.reporting.model_to_use import Train, shared_entries, write_final_model
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import ALL_DATA, RunFolder
from fedmolar.runs.upgrade import mark_if_ours
from fedmolar.settings.loading import DEFAULT_VARIANT, amended
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import write_text
from fedmolar_analysis.folders import holding, refuse_taken
from fedmolar_analysis.results.ranking import Entry

_FINAL = "final"  # The mark of the folder.
_CACHE = "cache"


def finalize_study(
    folder: Path,
    manifests: Sequence[Path],
    out: Path,
    *,
    kit: Path | None = None,
    arm: str | None = None,
    variant: str | None = None,
    overrides: Sequence[str] = (),
    resume: bool = False,
) -> Path:
    """Train a cross-validated study's method once more, on all the data, and return the model file.

    Args:
        folder: The study, which has tested every case.
        manifests: Its data, if it was simulated on a manifest.
        out: A new or empty folder for the model and its card.
        kit: The coordinator's kit, if it ran at real sites.
        arm: The arm to train. By default, the one that leads the report.
        variant: Its variant. By default, the best on validation data.
        overrides: Texts of `--set` that say how the manifests are read.
        resume: Go on with the unfinished work in `out`.
    """
    final = RunFolder(out.resolve())
    _refuse_if_taken(final, resume)
    study = _cross_validated(folder)
    entry = _chosen(study, arm, variant)
    settings = amended(study.variants[entry.variant], overrides, DATA_READING, "is the study's")
    if settings.train.final == "best_validation" and learner_of(settings.model).in_rounds:
        raise InputError("train.final=best_validation needs validation cases, and a model of all the data has none.")
    train = _trainer(study, entry, settings, manifests, kit, final.path)
    with holding(final.path, _FINAL, reopen=resume, private=True):
        _refuse_if_taken(final, resume)  # Another command may have finished meanwhile.
        info = write_final_model(study, entry, settings, train, final.model_file)
        write_text(final.card_file, final_model_card(study, entry, info))
        for by_the_way in [
            *final.path.glob(f"*/{final.model_file.name}"),
            *final.path.glob(f"*/{final.card_file.name}"),
        ]:
            by_the_way.unlink()
        for scratch in (RunFolder(final.path / ALL_DATA).models, final.path / _CACHE):
            shutil.rmtree(scratch, ignore_errors=True)
    return final.model_file


def _refuse_if_taken(final: RunFolder, resume: bool) -> None:
    mark_if_ours(final.path)
    refuse_taken(final.path, unless=_FINAL if resume else None)
    all_data = RunFolder(final.path / ALL_DATA)
    if (final.model_file.exists() and final.card_file.exists()) or (
        all_data.is_complete and not all_data.models.exists()
    ):
        raise InputError(f"finalize has finished, and wrote {final.model_file}. For another, choose a new --out.")


def _cross_validated(folder: Path) -> RunData:
    run = RunFolder(folder.resolve())
    info = run.read_info()
    if info.models:
        raise InputError(f"{folder} holds a validation, and no study.")
    if info.status != "complete":
        raise InputError(f"The run in {folder} is not complete. Finish it by repeating its command with --resume.")
    if not info.tests_all:
        raise InputError(
            f"The run in {folder} has not tested every case. Repeat its command with --resume --set split.fold=all."
        )
    return RunData.read(run)


def _chosen(study: RunData, arm: str | None, variant: str | None) -> Entry:
    for entry in (entries := shared_entries(study)):
        if arm in (None, entry.arm) and variant in (None, entry.variant):
            return entry
    offer = ", ".join(entry.name for entry in entries) or "none"
    advice = suggest(variant, study.variants) if variant and variant not in study.variants else ""
    raise InputError(f"That gives no single model for all sites. The run's arms that do: {offer}. {advice}".strip())


def _trainer(
    study: RunData, entry: Entry, settings: Settings, manifests: Sequence[Path], kit: Path | None, out: Path
) -> Train:
    """Runs further studies within `out`, in the way that `study` ran, and from its features if it kept any."""
    info, features = study.info, study.folder.features
    changed = f"The data are not those of the run in {study.folder.path}: images, labels, sites or patients differ."
    if (kit is not None) != (info.deployment is not None) or (kit and manifests):
        raise InputError("Give --kit and no manifest for a study that ran at real sites, and only for such a study.")
    if not (manifests or kit or study.folder.cohort_file.exists()):
        raise InputError("Name the manifest that the run was made from, after the run's folder.")
    if manifests and read_data(manifests, settings).data_hash != info.data_hash:
        raise InputError(changed)
    pin = info.initial_weights.get(entry.variant)
    has_features = features.exists() and not learner_of(settings.model).in_rounds
    conduct, cache = partial(simulate_study, manifests), str(features if has_features else out / _CACHE)
    if kit and info.deployment:
        conduct = partial(submit_study, kit, sites=info.deployment.sites)

    def train(name: str, settings: Settings) -> RunFolder:
        if not (kit or settings.run.cache):
            settings = amended(settings, {"run.cache": cache})
        run = conduct(out / name, settings, resume=True, pins={DEFAULT_VARIANT: pin} if pin else None)
        if run.read_info().data_hash != info.data_hash:
            raise RunFailed(changed)
        return run

    return train
