"""A site's own record of what each model did there, and what it makes of it: summaries, and a report for itself."""

from __future__ import annotations

from collections.abc import Callable
from statistics import median_high

import numpy as np
import pandas as pd

from fedmolar.data.splits import TEST, TRAIN, VALIDATION
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import Scores
from fedmolar.protocol.tasks import (
    ModelReply,
    PlacementsReply,
    Reply,
    Score,
    SummariesReply,
    Summarize,
    SumPlacements,
    WriteOwnReport,
)
from fedmolar.runs.folder import SiteInfo
from fedmolar.runs.provenance import new_run_info, record_checks
from fedmolar.runs.records import Records, Result
from fedmolar.runs.tables import predictions_table, split_table
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.description import own_description
from fedmolar.site.features import FeatureStore
from fedmolar.site.head_sums import SiteSums
from fedmolar.site.learning_curve import keep_learning_curve
from fedmolar.site.sharing import Outgoing
from fedmolar.training.head import fit_head, head_vector, head_weights, logits_of
from fedmolar_analysis.roles import COMBINED, LOCAL

DIVERGED = "its model gives NaN or infinity. Lower train.lr, or try train.precision=fp32."


def score_cases(order: Order[Score], weights: Arrays, logits: Callable[..., np.ndarray]) -> Scores:
    """Return the scores that `order` asks for, and keep a real site's copy of the model's `weights`.

    `logits` takes the names of splits, and scores the site's cases in them.
    """
    context, site, training = order.context, order.site, order.request.training
    on_training_cases = context.plan.settings_of(training).analysis.threshold_data != "validation"
    splits = [VALIDATION, TEST, TRAIN] if on_training_cases else [VALIDATION, TEST]
    with np.errstate(over="ignore"):
        values, rows = logits(*splits).astype(np.float32), context.rows(site, training, *splits)[site]
    if context.plan.bounded:  # An error would show a patient for whom alone the weights were made to fail.
        values = np.nan_to_num(values)
    if not np.isfinite(values).all():
        raise SendableError(DIVERGED)
    if not context.simulated:
        Records(context.run_folder(site)).write_model(training, weights)
    return Scores(case=rows.tolist(), split=context.splits(site, training)[rows].tolist(), logit=values.tolist())


def keep_own_record(order: Order, outgoing: Outgoing) -> Outgoing:
    """Add the reply to an `order` about a model to the site's record, before the gate cuts it. Return `outgoing`."""
    context, request, reply = order.context, order.request, outgoing.reply
    assert isinstance(reply, ModelReply)
    records, training = Records(context.run_folder(order.site)), request.training
    result = records.read_result(training) or Result.begin(training, context.plan.settings_of(training))
    result.design, result.encoder = request.architecture, request.encoder
    result.add_curve(order.site, reply.curve)
    result.seconds += reply.cost.seconds
    if reply.penalty is not None:
        result.penalty = reply.penalty
    if reply.scores:
        result.scores[order.site], result.appearance = reply.scores, request.appearance
    records.write_result(result)
    return outgoing


def summarize(order: Order[Summarize]) -> Outgoing:
    """Return the summaries of the site of `order`, and its histograms if they may leave."""
    from fedmolar_analysis.evidence.exchange import site_histograms, summarize_site  # Training need not wait for SciPy.

    predictions, gate, task = _predictions(order), order.context.gate, order.context.task
    histograms = site_histograms(predictions, gate.min_cases, task) if gate.allows("histograms") else None
    thresholds = {model.name: model.threshold for model in order.context.plan.models}
    summaries = summarize_site(predictions, gate.min_cases, thresholds, task)
    return Outgoing(SummariesReply.model_validate({"summaries": summaries, "histograms": histograms}))


def sum_placements(order: Order[SumPlacements]) -> Outgoing:
    """Return the site's sums of placement values in the pooled histograms that `order` brings."""
    from fedmolar_analysis.evidence.exchange import placement_sums

    pooled = order.request.pooled.model_dump(mode="json")
    sums = placement_sums(_predictions(order), pooled, order.context.gate.min_cases, order.context.task)
    return Outgoing(PlacementsReply.model_validate({"placements": sums}))


def write_own_report(order: Order[WriteOwnReport]) -> Outgoing:
    """Write the run folder of the site of `order`: the study's model and result, and a report on its own cases."""
    from fedmolar.reporting.completion import complete_run

    context, site = order.context, order.site
    if context.plan.bounded and not context.plan.models and LOCAL in context.settings.arms:
        _fit_at_home(context, site)
    run, description, cost = context.run_folder(site), own_description(context, site), context.last_cost
    info = new_run_info(context.settings, simulated=False).model_copy(
        update=description.model_dump(include={"classes", "phantoms", "crop_recipe", "view", "data_hash"})
    )
    hardware = cost.model_dump(include={"device", "precision", "threads"}) if cost else {}
    info.sites = {site: SiteInfo.of(description).model_copy(update=hardware)}
    info.notes = [f"This is the own report of {site}. It rests on that site's cases alone."]
    told = f"The whole study's result, from the server: {order.request.result} Other results are {site}'s own."
    info.models, info.cautions = list(context.plan.models), [told, *order.request.cautions]
    record_checks(run, info, context.snapshot)
    info.reference_standards = [each.model_copy(update={"sites": ()}) for each in info.reference_standards]
    policy = context.policy
    keep_learning_curve(context, run)
    split = split_table(context.snapshot)
    complete_run(run, run, info, split, policy.allow_imports, device=policy.device, model=order.request.model)
    return Outgoing(Reply())


def _fit_at_home(context: SiteContext, site: str) -> None:
    """Add two heads that the server never hears of: the site's own, and the mean of that and the shared one.

    With no validation cases, the penalty is the middle one.
    """
    (training,), records = context.plan.planned, Records(context.run_folder(site))
    shared, rows = records.read_result(training), context.rows(site, training, TRAIN)[site]
    if not (shared and len(rows)):
        return
    features, ((_, weights),) = (
        context.kept(FeatureStore).read(site, training, shared.encoder),
        records.models(training),
    )
    sums, penalty = (
        SiteSums(features, context.data(site).labels, rows, rows[:0]),
        median_high(context.settings.strategy.penalties),
    )
    own, held_out = fit_head(sums, [penalty], {}, context.tick, context.task.outputs), shared.scores[site]
    for arm, head in {LOCAL: own.head, COMBINED: (own.head + head_vector(weights)) / 2}.items():
        at_home = training.model_copy(update={"arm": arm, "home": site})
        scores = {site: held_out.model_copy(update={"logit": logits_of(features[held_out.case], head).tolist()})}
        changes = {
            "training": at_home,
            "kind": arm,
            "scores": scores,
            "penalty": penalty,
            "epsilon": None,
            "delta": None,
        }
        records.write_model(at_home, head_weights(head, own.scaling.center))
        records.write_result(shared.model_copy(update=changes))


def _predictions(order: Order) -> pd.DataFrame:
    scored = [result for result in Records(order.context.run_folder(order.site)).results() if result.scores]
    return predictions_table(scored, split_table(order.context.snapshot, order.site), order.context.task)
