"""`fedmolar finalize`: after cross-validation, the one model to use, trained on all the data."""

from __future__ import annotations

import shutil
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from fedmolar.api.arguments import DATA_READING
from fedmolar.api.run import simulate_study
from fedmolar.api.submit import submit_study
from fedmolar.dental.study_data import hash_data
from fedmolar.errors import InputError, RunFailed, suggest
from fedmolar.models.model_file import write_model
from fedmolar.models.tensor_files import load_arrays
from fedmolar.progress import say
from fedmolar.protocol.learners import learner_of
from fedmolar.reporting.model_card import final_model_card
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import ALL_DATA, RunFolder
from fedmolar.runs.model_files import read_model_info
from fedmolar.runs.upgrade import mark_if_ours
from fedmolar.settings.loading import DEFAULT_VARIANT, differing_keys, overridden
from fedmolar.settings.schema import Settings
from fedmolar.strategies import LOCAL, model_name
from fedmolar_analysis.evidence.out_of_fold import OutOfFold
from fedmolar_analysis.evidence.protocol import out_of_fold_point
from fedmolar_analysis.files import write_text
from fedmolar_analysis.folders import holding, refuse_taken
from fedmolar_analysis.results.metrics import performance_of
from fedmolar_analysis.results.ranking import Entry
from fedmolar_analysis.roles import Roles

MODEL_FILE, CARD_FILE = "model.safetensors", "model-card.md"
_FINAL = "final"  # The mark of the folder.
_ONE_PENALTY, _CACHE = "one-penalty", "cache"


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
    out = out.resolve()
    _refuse_if_taken(out, resume)
    study = _cross_validated(folder)
    entry = _chosen(study, arm, variant)
    settings = overridden(study.variants[entry.variant].model_dump(mode="json"), overrides)
    if others := [key for key in differing_keys(study.variants[entry.variant], settings) if key not in DATA_READING]:
        raise InputError(f"{others[0]} is the study's. finalize can change only {', '.join(DATA_READING)}.")
    settings = _one_arm(settings, entry, _penalties(study, entry), None if kit else out / _CACHE)
    train = _trainer(study, entry, settings, manifests, kit)
    with holding(out, _FINAL, reopen=resume, private=True):
        _refuse_if_taken(out, resume)  # Another command may have finished meanwhile.
        _write_final_model(study, entry, settings, train, out)
        shutil.rmtree(RunFolder(out / ALL_DATA).models)  # It has no threshold, and is not the model to use.
        if not study.variants[entry.variant].run.cache:
            shutil.rmtree(out / _CACHE, ignore_errors=True)
    return out / MODEL_FILE


def _write_final_model(
    study: RunData, entry: Entry, settings: Settings, train: Callable[[Path, Settings], RunFolder], out: Path
) -> None:
    """Take the threshold and calibration from out-of-fold scores, and the weights from a study of all the data."""
    scored = entry
    if len(set(_penalties(study, entry))) > 1:
        say("The folds chose different penalties, so their scores differ in scale. Fitting them with one.")
        scored = RunData.read(train(out / _ONE_PENALTY, settings)).findings.ranked[0]
    sites = [site for site in study.info.sites if site not in study.test_only]
    point = out_of_fold_point(scored.trainings, entry.arm, sites)

    say(f"Training {entry.name} on all the data.")
    everything = overridden(settings.model_dump(mode="json"), {"split.fold": "none"})
    (trained,) = train(out / ALL_DATA, everything).models.glob("*.safetensors")
    folds = OutOfFold(Roles.of([entry.arm], {}), {entry.arm: scored.trainings})
    known = {"variant": entry.variant, "at_home": performance_of(folds, entry.arm)}
    info = read_model_info(trained).model_copy(update=asdict(point) | known)
    write_text(out / CARD_FILE, final_model_card(study, entry, settings, out / MODEL_FILE, info))
    write_model(out / MODEL_FILE, load_arrays(trained), info)


def _refuse_if_taken(out: Path, resume: bool) -> None:
    mark_if_ours(out)
    refuse_taken(out, unless=_FINAL if resume else None)
    all_data = RunFolder(out / ALL_DATA)
    if (out / MODEL_FILE).exists() or (all_data.is_complete and not all_data.models.exists()):
        raise InputError(f"finalize has finished in {out}, and wrote {MODEL_FILE}. For another, choose a new --out.")


def _cross_validated(folder: Path) -> RunData:
    run = RunFolder(folder.resolve())
    info = run.read_info()
    if info.models:
        raise InputError(f"{folder} holds a validation, and no study.")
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
    if study.models is None:
        return []
    rows = study.models[(study.models["model"] == entry.arm) & (study.models["variant"] == entry.variant)]
    return rows["penalty"].dropna().tolist()


def _one_arm(settings: Settings, entry: Entry, penalties: Sequence[float], cache: Path | None) -> Settings:
    """The settings of the entry's variant, narrowed to its arm, one seed and one penalty."""
    if settings.train.final == "best_validation" and learner_of(settings.model).in_rounds:
        raise InputError("train.final=best_validation needs validation cases, and a model of all the data has none.")
    changes: dict[str, object] = {
        "arms": [arm for arm in settings.arms if model_name(arm) == entry.arm],
        "seeds": [min(settings.seeds)],
        "analysis.pictures": False,
        "run.cache": settings.run.cache or (cache and str(cache)),
    }
    if penalties:
        changes["strategy.penalties"] = [statistics.median_high(penalties)]
    return overridden(settings.model_dump(mode="json"), changes)


def _trainer(
    study: RunData, entry: Entry, settings: Settings, manifests: Sequence[Path], kit: Path | None
) -> Callable[[Path, Settings], RunFolder]:
    """Runs further studies on the same data and initial weights, in the way that `study` ran."""
    info = study.info
    changed = f"The data are not those of the run in {study.folder.path}: images, labels, sites or patients differ."
    if (kit is not None) != (info.deployment is not None) or (kit and manifests):
        raise InputError("Give --kit and no manifest for a study that ran at real sites, and only for such a study.")
    if not (manifests or kit or study.folder.cohort_file.exists()):
        raise InputError("Name the manifest that the run was made from, after the run's folder.")
    if manifests and hash_data(manifests, settings) != info.data_hash:
        raise InputError(changed)
    pin = info.initial_weights.get(entry.variant)
    conduct = partial(simulate_study, manifests)
    if kit and info.deployment:
        conduct = partial(submit_study, kit, sites=info.deployment.sites)

    def train(out: Path, settings: Settings) -> RunFolder:
        run = conduct(out, settings, resume=True, pins={DEFAULT_VARIANT: pin} if pin else None)
        if run.read_info().data_hash != info.data_hash:
            raise RunFailed(changed)
        return run

    return train
