"""A study's one model to use: its leading shared model or, after cross-validation, that method on all the data."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from fedmolar.models.model_file import ModelInfo, copy_model, read_weights, write_model
from fedmolar.progress import say
from fedmolar.protocol.learners import learner_of
from fedmolar.protocol.plan import StudyPlan
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import ALL_DATA, ONE_PENALTY, RunFolder
from fedmolar.runs.model_files import model_files, read_model_info
from fedmolar.settings.loading import amended, sets_epsilon
from fedmolar.settings.schema import Settings
from fedmolar.strategies import CENTRALIZED, LOCAL, model_name
from fedmolar_analysis.evidence.out_of_fold import OutOfFold
from fedmolar_analysis.evidence.protocol import out_of_fold_point
from fedmolar_analysis.results.metrics import performance_of
from fedmolar_analysis.results.ranking import Entry
from fedmolar_analysis.roles import Roles

# Runs a further study on the same data and initial weights. It takes a name for its folder, and its settings.
Train = Callable[[str, Settings], RunFolder]


def write_model_to_use(run: RunFolder, train: Train | None = None) -> ModelInfo | None:
    """Write the `model.safetensors` of an assembled study, and return its description.

    Args:
        run: The study. If none of its arms gives one model for all sites, nothing is written.
        train: Where the features are at hand. Heads over all folds are then fitted once more, on all the data.
    """
    info = run.read_info()
    study = RunData.read(run) if info.settings.split.holds_out else None
    entries = shared_entries(study) if study else []
    # Under an epsilon, a further fit would spend more of it than the study has declared.
    if train and study and entries and info.tests_all and not sets_epsilon(info.settings):
        settings = study.variants[entries[0].variant]
        if not learner_of(settings.model).in_rounds:
            return write_final_model(study, entries[0], settings, train, run.model_file)
    # Where no results rank them, the arms come as they were declared, with the pooled one last.
    plan = StudyPlan(settings=info.settings, sites=tuple(info.sites))
    planned = [
        one
        for one in sorted(plan.trainings(plan.sites), key=lambda training: training.arm == CENTRALIZED)
        if one.kind in ("federated", "centralized") and one.variant not in plan.left_out
    ]
    leading = [one for entry in entries for one in planned if (one.model, one.variant) == (entry.arm, entry.variant)]
    for training in [*leading, *planned]:
        if (path := run.models / f"{training.key}.safetensors").exists():
            copy_model(path, run.model_file)
            return read_model_info(path)
    return None


def shared_entries(study: RunData) -> list[Entry]:
    """Return the arms of `study` that give one model for all sites: its report's leader first, and pooled ones last."""
    findings = study.findings
    primary = [entry for entry in findings.ranked if entry.arm == findings.shown.roles.primary]
    entries = dict.fromkeys([*([findings.best] if findings.best else primary), *findings.ranked])
    shared = [entry for entry in entries if not entry.personalised and entry.arm != LOCAL]
    return sorted(shared, key=lambda entry: entry.arm == CENTRALIZED)


def write_final_model(study: RunData, entry: Entry, settings: Settings, train: Train, path: Path) -> ModelInfo:
    """Write a model of all the data, with the threshold and calibration of out-of-fold scores, and describe it.

    Args:
        study: A cross-validation that has tested every case.
        entry: The variant and arm of it to train again.
        settings: That variant's.
        train: Runs the studies that this takes.
        path: The file to write.
    """
    penalties = _penalties(study, entry)
    changes = {
        "arms": [arm for arm in settings.arms if model_name(arm) == entry.arm],
        "seeds": [min(settings.seeds)],
        "analysis.pictures": False,
        "strategy.penalties": [statistics.median_high(penalties)] if penalties else settings.strategy.penalties,
    }
    settings, scored = amended(settings, changes), entry
    if len(set(penalties)) > 1:
        say("The folds chose different penalties, so their scores differ in scale. Fitting them with one.")
        scored = RunData.read(train(ONE_PENALTY, settings)).findings.ranked[0]
    sites = [site for site in study.info.sites if site not in study.test_only]
    point = out_of_fold_point(scored.trainings, entry.arm, sites)

    say(f"Training {entry.name} on all the data.")
    (trained,) = model_files(train(ALL_DATA, amended(settings, {"split.fold": "none"})))
    folds = OutOfFold(Roles.of([entry.arm], {}), {entry.arm: scored.trainings})
    info = read_model_info(trained).model_copy(
        update={**asdict(point), "variant": entry.variant, "at_home": performance_of(folds, entry.arm)}
    )
    write_model(path, read_weights(trained), info)
    return info


def _penalties(study: RunData, entry: Entry) -> list[float]:
    """Those that the folds chose, if the model is a head on a frozen encoder."""
    if study.models is None or "penalty" not in study.models:
        return []
    rows = study.models[(study.models["model"] == entry.arm) & (study.models["variant"] == entry.variant)]
    return rows["penalty"].dropna().tolist()
