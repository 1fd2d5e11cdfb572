"""`fedmolar finalize`: after cross-validation, the one model to use, trained on all the data."""

from __future__ import annotations

import shutil
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from fedmolar.api.run import run_study
from fedmolar.api.submit import submit_study
from fedmolar.data.checks import usable_manifest
from fedmolar.data.snapshot import Snapshot
from fedmolar.errors import InputError, RunFailed, suggest
from fedmolar.models.model_file import read_model_info
from fedmolar.models.tensor_files import load_arrays, save_arrays
from fedmolar.reporting.model_card import final_model_card
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Show
from fedmolar.settings.loading import merged, validated
from fedmolar.settings.schema import Settings
from fedmolar.strategies import LOCAL, model_name
from fedmolar_analysis.evidence.out_of_fold import OutOfFold
from fedmolar_analysis.files import claim_folder, write_text
from fedmolar_analysis.operating_points import out_of_fold_point
from fedmolar_analysis.results.performance import performance_of
from fedmolar_analysis.results.ranking import Entry
from fedmolar_analysis.roles import Roles

MODEL_FILE, CARD_FILE = "model.safetensors", "model-card.md"
_ALL_DATA, _ONE_PENALTY, _CACHE = "all-data", "one-penalty", "cache"


def finalize_study(
    folder: Path,
    manifests: Sequence[Path],
    kit: Path | None,
    out: Path,
    arm: str | None,
    variant: str | None,
    resume: bool,
    show: Show,
) -> Path:
    """Returns the model file. A simulated study needs its `manifests` again, and one at real sites its `kit`."""
    study, out = _cross_validated(folder), out.resolve()
    entry = _chosen(study, arm, variant)
    penalties = _penalties(study, entry)
    settings = _settings_of(study, entry, penalties, None if kit else out / _CACHE)
    train = _trainer(study, manifests, kit, resume, show)
    if (out / MODEL_FILE).exists() or not resume:
        claim_folder(out)

    evidence = study
    if len(set(penalties)) > 1:
        show({"text": "The folds chose different penalties, so their scores differ in scale. Fitting them with one."})
        evidence = RunData.read(train(settings, out / _ONE_PENALTY))
        entry_there = evidence.findings.ranked[0]
    else:
        entry_there = entry
    sites = [site for site in evidence.info.sites if site not in evidence.test_only]
    point = out_of_fold_point(entry_there.trainings, entry.arm, sites)

    show({"text": f"Training {entry.name} on all the data."})
    everything = validated(Settings, merged(settings.model_dump(mode="json"), {"split.fold": "none"}))
    (trained,) = train(everything, out / _ALL_DATA).models.glob("*.safetensors")
    folds = OutOfFold(Roles.of([entry.arm], {}), {entry.arm: entry_there.trainings})
    known = {"variant": entry.variant, "at_home": performance_of(folds, entry.arm)}
    info = read_model_info(trained).model_copy(update=asdict(point) | known)
    write_text(out / CARD_FILE, final_model_card(study, entry, settings, out / MODEL_FILE, info))
    save_arrays(out / MODEL_FILE, load_arrays(trained), info.model_dump(mode="json"))
    shutil.rmtree(trained.parent)  # It has no threshold, and must not be taken for the model to use.
    shutil.rmtree(out / _CACHE, ignore_errors=True)
    return out / MODEL_FILE


def _cross_validated(folder: Path) -> RunData:
    run = RunFolder(folder.resolve())
    info = run.read_info()
    if info.status != "complete":
        raise InputError(f"The run in {folder} is not complete. Finish it by repeating its command with --resume.")
    if len(info.settings.split.chosen_folds) < info.settings.split.folds:
        raise InputError(
            f"The run in {folder} has not tested every case. Repeat its command with --resume --set split.fold=all."
        )
    return RunData.read(run)


def _chosen(study: RunData, arm: str | None, variant: str | None) -> Entry:
    """The arm that leads the report, or else the best on validation data of those that fit what is asked."""
    findings = study.findings
    single = [entry for entry in (findings.best, *findings.ranked) if entry and not entry.personalised]
    single = [entry for entry in single if entry.arm != LOCAL]
    for entry in single:
        if arm in (None, entry.arm) and variant in (None, entry.variant):
            return entry
    offer = ", ".join(dict.fromkeys(entry.name for entry in single)) or "none"
    advice = suggest(variant, study.variants) if variant and variant not in study.variants else ""
    raise InputError(f"That gives no single model for all sites. The run's arms that do: {offer}. {advice}".strip())


def _penalties(study: RunData, entry: Entry) -> list[float]:
    """Those that the folds chose, if the model is a head on a frozen encoder."""
    if study.models is None or not study.variants[entry.variant].model.frozen:
        return []
    rows = study.models[(study.models["model"] == entry.arm) & (study.models["variant"] == entry.variant)]
    return rows["penalty"].dropna().tolist()


def _settings_of(study: RunData, entry: Entry, penalties: Sequence[float], cache: Path | None) -> Settings:
    settings = study.variants[entry.variant]
    if settings.train.final == "best_validation" and not settings.model.frozen:
        raise InputError("train.final=best_validation needs validation cases, and a model of all the data has none.")
    changes: dict[str, object] = {
        "arms": [arm for arm in settings.arms if model_name(arm) == entry.arm],
        "seeds": [min(settings.seeds)],
        "analysis.pictures": False,
        "run.cache": settings.run.cache or (cache and str(cache)),
    }
    if penalties:
        changes["strategy.penalties"] = [statistics.median_high(penalties)]
    return validated(Settings, merged(settings.model_dump(mode="json"), changes))


def _trainer(
    study: RunData, manifests: Sequence[Path], kit: Path | None, resume: bool, show: Show
) -> Callable[[Settings, Path], RunFolder]:
    """Runs further studies on the same data, in the way that `study` ran."""
    info = study.info
    changed = f"The data are not those of the run in {study.folder.path}: images, labels, sites or patients differ."
    if (kit is not None) != (info.deployment is not None) or (kit and manifests):
        raise InputError("Give --kit and no manifest for a study that ran at real sites, and only for such a study.")
    if manifests:
        checked = usable_manifest(manifests, info.settings, lambda _: None)
        if Snapshot.of(checked, info.settings).data_hash != info.data_hash:
            raise InputError(changed)
    elif not kit and not (study.folder.path / "cohort").exists():
        raise InputError("Name the manifest that the run was made from, after the run's folder.")

    def train(settings: Settings, out: Path) -> RunFolder:
        if kit and info.deployment:
            run = submit_study(kit, out, settings, info.deployment.sites, resume, show)
        else:
            run = run_study(manifests, out, settings, resume, show)
        if run.read_info().data_hash != info.data_hash:
            raise RunFailed(changed)
        return run

    return train
