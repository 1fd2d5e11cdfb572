"""Scoring a site's cases with a final model, and the site's own record of what each model did."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from fedmolar.data.splits import TEST, TRAIN, VALIDATION
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.messages import Scores
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import HeadReply, ModelReply, ModelRequest, Score, ScoreReply
from fedmolar.runs.records import Records, Result
from fedmolar.site.context import SiteContext
from fedmolar.site.faults import SiteFault

DIVERGED = "its model gives NaN or infinity. Lower train.lr, or try train.precision=fp32."


def score_cases(
    context: SiteContext, site: str, request: ModelRequest, weights: Arrays, logits: Callable[..., np.ndarray]
) -> Scores:
    """`logits` takes the names of splits, and scores the site's cases in them."""
    training, splits = request.training, [VALIDATION, TEST]
    if context.settings(training.variant).analysis.threshold_data != "validation":
        splits.append(TRAIN)
    values, rows = logits(*splits), context.rows(site, training, *splits)[site]
    if not np.isfinite(values).all():
        raise SiteFault(DIVERGED)
    if not context.simulated:
        Records(context.run_folder(site)).write_model(training, weights)
    return Scores(case=rows.tolist(), split=context.splits(site, training)[rows].tolist(), logit=values.tolist())


def check_own_records(context: SiteContext, site: str, scored: Iterable[Training]) -> None:
    """Without the scores of a study's earlier jobs, the site's summaries would leave those models out unnoticed."""
    records = Records(context.run_folder(site))
    if not all((result := records.read_result(training)) and result.scores for training in scored):
        raise SiteFault(
            "it no longer has its scores of this study's models (studies/ID/work in its folder). Unless it restores "
            "them, the study can neither resume nor grow."
        )


def keep_own_record(context: SiteContext, site: str, request: ModelRequest, reply: ModelReply) -> None:
    """Add a reply to the record that the site's summaries and its own report are made from."""
    records, training = Records(context.run_folder(site)), request.training
    result = records.read_result(training) or Result.begin(training, context.settings(training.variant))
    result.design, result.encoder = request.architecture, request.encoder
    if isinstance(reply, HeadReply):
        result.penalty = reply.penalty
    if isinstance(request, Score):
        result.appearance = request.appearance
    result.add_curve(site, reply.curve)
    result.seconds += reply.cost.seconds
    if isinstance(reply, ScoreReply) and reply.scores:
        result.scores[site] = reply.scores
    records.write_result(result)
