"""A finished run's records, made again from its tables, so that a study that grows trains nothing twice.

They hold no weights: the model files are finished, and stay as they are.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pandas as pd

from fedmolar.errors import InputError
from fedmolar.models.model_file import encoder_file, shared_encoder
from fedmolar.protocol.messages import CurvePoint, Scores
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import model_files
from fedmolar.runs.ownership import discard_work
from fedmolar.runs.records import Records, Result
from fedmolar.runs.tables import COSTS, MODEL_KEY, case_place
from fedmolar.settings.schema import Settings


def restore_records(run: RunFolder, finished: Settings, begun: Settings, sites: Sequence[str]) -> None:
    """Put a run back to its last finished state, with records in place of any other work.

    Args:
        run: The run folder, which is held.
        finished: The settings with which it last finished.
        begun: The same, or those of additions that are now given up. Their model files are deleted.
        sites: The run's sites.
    """
    plan = StudyPlan(settings=finished, sites=sites)
    if run.read_shared() is not None:
        raise InputError(
            f"{run.path} cannot grow: it shared no single cases, so their scores were deleted when it finished, and "
            "new models cannot be compared with its own. Start a new run."
        )
    tables = [
        _by_model(run, f"{name}.csv")
        for name in ("training/models", "training/history", "training/updates", "training/similarity", "predictions")
    ]
    results = []
    for training in plan.trainings(plan.sites):
        costs, *parts = (table.get(tuple(training.columns.values()), pd.DataFrame()) for table in tables)
        if len(costs):
            results.append(_result(training, plan, costs, *parts))
    discard_work(run)
    for result in results:
        Records(run).write_result(result)
    _delete_models(run, set(StudyPlan(settings=begun, sites=sites).trainings(sites)) - set(plan.trainings(sites)))


def _delete_models(run: RunFolder, trainings: Collection[Training]) -> None:
    """Only under the names that we gave them: any other file in models/ is the user's."""
    keys, encoders = [training.columns for training in trainings], set()
    for path, model in model_files(run).items() if keys else ():
        if path.name == model.file_name and model.model_dump(include=set(MODEL_KEY)) in keys:
            encoders.add(shared_encoder(path))
            path.unlink()
    for encoder in encoders and encoders - {shared_encoder(path) for path in model_files(run)}:
        encoder_file(run.models, encoder).unlink(missing_ok=True)


def _by_model(run: RunFolder, name: str) -> dict[tuple, pd.DataFrame]:
    if (table := run.read_table(name)) is None:
        raise InputError(f"{run.path} cannot grow without its {name}.")
    return {key: rows.drop(columns=MODEL_KEY) for key, rows in table.groupby(MODEL_KEY)}


def _result(
    training: Training,
    plan: StudyPlan,
    costs: pd.DataFrame,
    history: pd.DataFrame,
    updates: pd.DataFrame,
    similarity: pd.DataFrame,
    predictions: pd.DataFrame,
) -> Result:
    known = _rows(costs.filter(COSTS))[0]
    result = Result.begin(training, plan.variants[training.variant]).model_copy(update=known)
    result.updates, result.similarity = _rows(updates), _rows(similarity)
    for site, own in history.groupby("site") if len(history) else ():
        result.add_curve(site, [CurvePoint(**row) for row in _rows(own.drop(columns=["site", "round"]))])
    for site, own in predictions.groupby("site") if len(predictions) else ():
        logits = own["logit"] if "logit" in own else own.filter(regex="^logit_")
        result.scores[site] = Scores(
            case=[case_place(case) for case in own["case"]],
            split=own["split"].tolist(),
            logit=logits.to_numpy().tolist(),
        )
    return result


def _rows(table: pd.DataFrame) -> list[dict]:
    """Without their empty cells."""
    return [{name: value for name, value in row.items() if pd.notna(value)} for row in table.to_dict("records")]
