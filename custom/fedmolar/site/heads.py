"""A site's half of the head learner: giving sums over its cases, fitting a head of its own, and scoring."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from fedmolar.data.splits import TRAIN, VALIDATION
from fedmolar.models.tensor_files import Arrays, load_arrays, prefixed, save_arrays, under
from fedmolar.privacy.fixed_point import CASE_SUMS
from fedmolar.privacy.private_head import logits_apart
from fedmolar.protocol.envelopes import SendableError, numbered
from fedmolar.protocol.messages import MODEL, SUMS, ComputeCost, CurvePoint
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import (
    FitOwnHead,
    ModelReply,
    Question,
    Score,
    SumOverCases,
)
from fedmolar.site.consent import check_exact_arms
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.features import FeatureStore
from fedmolar.site.head_sums import PooledSums, SiteSums
from fedmolar.site.masking import masked
from fedmolar.site.noisy_sums import noisy_sum, with_histogram
from fedmolar.site.results import keep_own_record, score_cases
from fedmolar.site.sharing import Noise, Outgoing
from fedmolar.site.state import SiteState
from fedmolar.strategies import is_exact
from fedmolar.training.head import Scaling, fit_head, head_vector, head_weights, logits_of, zero_head
from fedmolar_analysis.roles import POOLED

# The noiseless sums that a question may want. Each takes the cases, the arrays that were sent, and the penalty.
_EXACT_SUMS: dict[str, Callable[[SiteSums, Arrays, float], np.ndarray]] = {
    "moments": lambda sums, sent, penalty: sums.moments(),
    "training": lambda sums, sent, penalty: sums.training_sums(sent["head"], _scaling(sent), penalty),
    "validation": lambda sums, sent, penalty: sums.validation_sums(sent["head"], _scaling(sent), penalty),
}


def sum_over_cases(order: Order[SumOverCases]) -> Outgoing:
    """Answer each question in `order` that is put to its site."""
    started, context, request = time.perf_counter(), order.context, order.request
    if not all(is_exact(training.arm) for training in request.trainings):
        raise SendableError("it gives sums only for the exact arms.")
    check_exact_arms(context, order.site)
    running = context.kept(_running_fits)
    for ended in running.keys() - set(request.trainings):
        del running[ended]
    answers = [_answer(order, one, under(str(place), order.arrays)) for place, one in enumerate(request.questions)]
    return Outgoing(
        ModelReply(cost=ComputeCost(seconds=time.perf_counter() - started)),
        numbered(sums for sums, _ in answers),
        masked=context.plan.secure,
        noise=[noise for _, noise in answers if noise],
    )


def fit_own_head(order: Order[FitOwnHead]) -> Outgoing:
    """Fit the site's own head: alone, or as a deviation from the shared one that `order` brings."""
    started, context, request, training = time.perf_counter(), order.context, order.request, order.request.training
    if training.kind == "federated" or (request.penalty is None) != bool(training.home):
        raise SendableError("it fits no such head of its own in this arm.")
    by_site = [_cases(context, site, training, request.encoder) for site in context.rows(order.site, training)]
    if request.penalty is None:
        penalties, path = context.plan.settings_of(training).strategy.penalties, Arrays()
        fitted = fit_head(PooledSums(by_site), penalties, path, context.tick, context.task.outputs)
        for place in range(len(penalties)):
            _stream_loss(order, training, place, *path[f"validation/{place}"])
        head, center, penalty = fitted.head, fitted.scaling.center, fitted.penalty
    else:
        center, penalty = order.arrays["center"], request.penalty
        head = by_site[0].own_head(order.arrays["head"], _scaling(order.arrays), penalty)
    weights = head_weights(head, center)
    save_arrays(SiteState(order).own_model, weights)
    reply = ModelReply(cost=ComputeCost(seconds=time.perf_counter() - started), penalty=penalty)
    return keep_own_record(order, Outgoing(reply, own_model=prefixed(MODEL, weights)))


def score(order: Order[Score]) -> Outgoing:
    """Score the site's held-out cases with the head that `order` brings, or with its own."""
    started, context, request, site = time.perf_counter(), order.context, order.request, order.site
    weights = under(MODEL, order.arrays) if request.weights == "sent" else load_arrays(SiteState(order).own_model)
    features = context.kept(FeatureStore).read(site, request.training, request.encoder)
    # A head of another shape could add up the features of all cases, or fit only one number of them.
    if (head := head_vector(weights)).shape != zero_head(features.shape[1], context.task.outputs).shape:
        raise SendableError("the head that it was sent does not fit the study's features and classes.")

    def logits(*splits: str) -> np.ndarray:
        rows = context.rows(site, request.training, *splits)[site]
        return (logits_apart if context.plan.bounded else logits_of)(features[rows], head)

    scores = score_cases(order, weights, logits)
    reply = ModelReply(cost=ComputeCost(seconds=time.perf_counter() - started), scores=scores)
    return keep_own_record(order, with_histogram(order, Outgoing(reply)))


def _stream_loss(order: Order, training: Training, place: int, loss: float, cases: float) -> None:
    """A head's curve in TensorBoard is its validation loss at each penalty, from the strongest down."""
    context, rows = order.context, order.context.rows(order.site, training, VALIDATION)
    rarest = context.rarest(np.concatenate([context.data(site).labels[own] for site, own in rows.items()]))
    curve = [CurvePoint(epoch=place + 1, validation_loss=loss / cases)] if cases else []
    order.stream(training, Outgoing(ModelReply(curve=curve, cost=ComputeCost(seconds=0)), rarest={VALIDATION: rarest}))


def _running_fits(context: SiteContext) -> dict[Training, dict[tuple[str, str], SiteSums]]:
    """The cases of each fit under way, by site and encoder. They hold the products that a deviation needs."""
    return {}


def _answer(order: Order, question: Question, arrays: Arrays) -> tuple[Arrays, Noise | None]:
    context, site, noisy = order.context, order.site, order.context.plan.is_noisy(question.training)
    if site not in question.sites:
        return {}, None
    if question.wanted not in (["noisy"] if noisy else _EXACT_SUMS):
        raise SendableError(f"it gives {'only noisy' if noisy else 'no such'} sums for this model.")
    if noisy:
        return noisy_sum(context, site, question, arrays)
    known = context.kept(_running_fits).setdefault(question.training, {})
    if (site, question.encoder) not in known:
        known[site, question.encoder] = _cases(context, site, question.training, question.encoder)
    sums = _EXACT_SUMS[question.wanted](known[site, question.encoder], arrays, question.penalty)
    if context.plan.secure:  # With no curve, which would undo the mask.
        return masked(context, site, (question, arrays), sums, CASE_SUMS), None
    if question.wanted == "validation":
        penalties = context.plan.settings_of(question.training).strategy.penalties
        _stream_loss(order, question.training, sum(one > question.penalty for one in penalties), *sums)
    return {SUMS: sums}, None


def _cases(context: SiteContext, site: str, training: Training, encoder: str) -> SiteSums:
    """A site's cases, less validation cases so few that their loss may not leave.

    The pooled site leaves those out as well, so that `centralized` chooses its penalty on the same cases as `exact`.
    """
    labels, splits = context.data(site).labels, context.splits(site, training)
    validation, stays_here = np.flatnonzero(splits == VALIDATION), training.home not in (None, POOLED)
    return SiteSums(
        context.kept(FeatureStore).read(site, training, encoder),
        labels,
        np.flatnonzero(splits == TRAIN),
        validation if stays_here or context.rarest(labels[validation]) >= context.gate.min_cases else validation[:0],
        context.plan.settings_of(training).strategy.deviation_penalty if training.kind == "personalised" else None,
    )


def _scaling(sent: Arrays) -> Scaling | None:
    """It is sent only to sites that deviate."""
    return Scaling(int(sent["cases"]), sent["center"], sent["scale"]) if "scale" in sent else None
