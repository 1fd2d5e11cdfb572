"""From a job's records to the run folder's tables and model files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from fedmolar.models.model_file import ModelInfo, encoder_file, write_model
from fedmolar.models.tensor_files import load_arrays, save_arrays
from fedmolar.progress import counted
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.runs.records import Records, Result
from fedmolar.runs.tables import known_columns, opaque_split_table, predictions_table, training_tables
from fedmolar_analysis.evidence.noisy import read_released
from fedmolar_analysis.evidence.predictions import read_run
from fedmolar_analysis.evidence.protocol import TrainingEvidence, out_of_fold_point
from fedmolar_analysis.evidence.summaries import parse_shared, read_summaries
from fedmolar_analysis.files import write_csv, write_json
from fedmolar_analysis.results.metrics import performance_of
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.stats.estimates import notes

_FOR_NEW_SITES = (
    "this is the shared model, for sites that did not train; any threshold and calibration come from the training "
    "sites' own models, so check them with fedmolar validate"
)


def assemble(source: RunFolder, target: RunFolder, info: RunInfo, split: pd.DataFrame | None = None) -> None:
    """Write a run's tables and model files.

    Args:
        source: Holds the job's records.
        target: The run folder, which may be the same.
        info: The run's `run.json`.
        split: Names the cases, where the data are on this machine. Without it they keep their opaque ids.
    """
    records = Records(source)
    results = records.results()
    for name, table in training_tables(results).items():
        write_csv(target.path / "training" / f"{name}.csv", table)
    evidence: Sequence[TrainingEvidence] = []
    if info.settings.split.holds_out:
        if (shared := source.read_shared()) is not None:
            write_json(target.path / "shared.json", shared)
            evidence = read_summaries(parse_shared(shared), info.settings.analysis, task=info.task)
        elif split is not None or not info.released:  # Real sites send no cases in a bounded study.
            split = opaque_split_table(records.read_cases()) if split is None else split
            predictions = predictions_table(results, split, info.task)
            write_csv(target.path / "split.csv", known_columns(split, info.settings.analysis))
            write_csv(target.path / "predictions.csv", predictions)
            evidence = read_run(predictions, info.task, info.settings.analysis)
    if info.released:
        evidence = read_released(info.released, info.task, info.settings.seeds[0], info.settings.analysis)
    if info.models:  # A validated model keeps its own description, with its threshold and calibration.
        trainings = {result.training.model: result.training for result in results}
        for model in info.models:
            for _, weights in records.models(trainings[model.name]):
                write_model(target.models / model.file_name, weights, model.info)
    else:
        _write_models(records, results, evidence, target, info)


def _decision(evidence: TrainingEvidence | None, model: str, bounded: bool) -> dict[str, Any]:
    """The threshold and calibration for a model's file, and why it lacks either."""
    if evidence is None or evidence.parts or model not in evidence.roles.models:
        return {}
    if bounded and not evidence.sample("test").noisy:  # A site's own folder, which has no validation cases.
        point = out_of_fold_point([evidence], model, ())
        return asdict(point) | {
            "note": notes(
                point.note,
                "its threshold and calibration were fitted on this site's held-out cases, so no data have tested them",
            )
        }
    decision = asdict(evidence.operating_point(model))
    if not evidence.pools:
        decision["note"] = notes(
            evidence.threshold(model).note, "nothing was pooled, so each site calibrates its own copy"
        )
    return decision


def _write_models(
    records: Records, results: Sequence[Result], evidence: Sequence[TrainingEvidence], target: RunFolder, info: RunInfo
) -> None:
    for encoder in {result.encoder for result in results if result.encoder and records.has_model(result.training)}:
        save_arrays(encoder_file(target.models, encoder), load_arrays(records.encoder_file(encoder)))
    scored = {(each.variant, each.fold, each.seed): each for each in evidence}
    for result in counted("Writing model files", results):
        training = result.training
        own = scored.get((training.variant, training.fold, training.seed))
        for site, weights in records.models(training):
            described = ModelInfo(
                **training.columns,
                **_decision(own, training.model, info.settings.privacy.bounded),
                site=site,
                architecture=result.architecture,
                design=result.design,
                origin=result.origin,
                epsilon=result.epsilon,
                delta=result.delta,
                at_home=performance_of(own, training.model, site or training.home or POOLED) if own else None,
                appearance=result.appearance,
                image=result.image,
                classes=info.classes,
                ordered=info.task.ordered,
                crop_recipe=info.crop_recipe,
                view=info.view,
                phantoms=info.phantoms,
            )
            if result.has_site_models and site is None:
                described = described.model_copy(
                    update={"at_home": None, "note": notes(described.note, _FOR_NEW_SITES)}
                )
            write_model(target.models / described.file_name, weights, described, result.encoder)
