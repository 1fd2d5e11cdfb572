"""A real site's part in a validation: it scores all its cases with finished models, and trains nothing."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fedmolar.data.fingerprint import arrays_hash
from fedmolar.data.splits import TEST
from fedmolar.imports import is_import_path
from fedmolar.inference.suitability import refuse_other_recipes, validation_cautions
from fedmolar.models.tensor_files import Arrays, load_arrays, save_arrays
from fedmolar.protocol.messages import ComputeCost, Scores
from fedmolar.protocol.tasks import Reply, Request, ScoreFrozen, ScoreReply, WriteOwnReport
from fedmolar.protocol.validation import FrozenModel
from fedmolar.runs.tables import frozen_predictions, split_table
from fedmolar.runs.validation import validation_info
from fedmolar.site.context import SiteContext
from fedmolar.site.faults import SiteFault
from fedmolar.site.sharing import Outgoing

if TYPE_CHECKING:
    from fedmolar.site.compute import Compute


def perform(context: SiteContext, compute: Callable[[], Compute], request: Request, weights: Arrays) -> Outgoing:
    if any((splits != TEST).any() for splits in context.data(context.client).splits.values()):
        raise SiteFault("a validation must make every case a test case.")
    if isinstance(request, WriteOwnReport):
        return _write_own_report(context)
    models = {model.name: model for model in context.plan.models}
    if not isinstance(request, ScoreFrozen) or request.model not in models:
        raise SiteFault("the task is no part of this validation.")
    _admit(context, models[request.model], weights)
    return _score(compute(), models[request.model], weights)


def scored_cases(context: SiteContext) -> pd.DataFrame:
    """The site's predictions table, once it has scored every model."""
    logits = {model.name: load_arrays(_scores_file(context, model))["logit"] for model in context.plan.models}
    return frozen_predictions(split_table(context.snapshot), logits)


def _admit(context: SiteContext, model: FrozenModel, weights: Arrays) -> None:
    if is_import_path(model.design.name) and model.design.name not in context.policy.allow_imports:
        raise SiteFault(f"the job names the code {model.design.name}, which is not in the site's allow_imports.")
    if arrays_hash(weights) != model.weights_hash:
        raise SiteFault("the weights that it was sent are not those that the job names.")
    refuse_other_recipes([model], _recipes(context), "this site's images")


def _score(compute: Compute, model: FrozenModel, weights: Arrays) -> Outgoing:
    from fedmolar.models.weights import load_weights
    from fedmolar.training.scoring import logits

    context, started = compute.context, time.perf_counter()
    network = compute.network(model.design)
    load_weights(network, weights)
    values = logits(network, compute.images(context.client, model.info.image), context.tick, context.policy.winograd)
    if not np.isfinite(values).all():
        raise SiteFault(f"the model {model.name} gives NaN or infinity.")
    save_arrays(_scores_file(context, model), {"logit": values})
    save_arrays(_model_file(context, model), weights, model.info.model_dump(mode="json"))
    scores = Scores(case=list(range(len(values))), split=["test"] * len(values), logit=values.tolist())
    return Outgoing(ScoreReply(scores=scores, cost=ComputeCost(seconds=time.perf_counter() - started)))


def _write_own_report(context: SiteContext) -> Outgoing:
    """With all that stayed here: calibration, subgroups, heat maps and a recalibrated copy."""
    from fedmolar.reporting.validation import write_validation

    snapshot, models, policy = context.snapshot, context.plan.models, context.policy
    info = validation_info(context.settings(), snapshot)
    info.notes.append(f"This is the own report of {context.client}. It rests on that site's cases alone.")
    hashes = {site: data.data_hash for site, data in snapshot.sites.items()}
    info.cautions = validation_cautions(models, hashes, _recipes(context))
    write_validation(
        context.run_folder(context.client),
        info,
        {_model_file(context, model): model for model in models},
        split=split_table(snapshot),
        predictions=scored_cases(context),
        allow_imports=policy.allow_imports,
        device=policy.device,
    )
    return Outgoing(Reply())


def _recipes(context: SiteContext) -> set[str]:
    return set(context.snapshot.cases.get("crop_recipe", [""]))


def _model_file(context: SiteContext, model: FrozenModel) -> Path:
    return context.run_folder(context.client).models / model.file_name


def _scores_file(context: SiteContext, model: FrozenModel) -> Path:
    """Beside the job's snapshot, whose cases the scores follow."""
    return context.snapshot_file.parent / "scores" / model.file_name
