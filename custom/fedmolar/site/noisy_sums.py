"""A site's noisy answers: the sums of a differentially private fit, and a bounded study's held-out histogram."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from fedmolar.data.splits import TEST, TRAIN
from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.bins import HELD_OUT_BINS, histogram_parts
from fedmolar.privacy.fixed_point import CASE_SUMS
from fedmolar.privacy.noise import clipped_sum, with_noise
from fedmolar.privacy.private_head import Query, expected_shapes, held_out_query, patient_parts, queries
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import SUMS, Message
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import ModelReply, Question, Score
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.features import FeatureStore
from fedmolar.site.masking import masked
from fedmolar.site.owed import drawn_once
from fedmolar.site.sharing import Noise, Outgoing


def noisy_sum(context: SiteContext, site: str, question: Question, arrays: Arrays) -> tuple[Arrays, Noise]:
    """Return the one answer of `site` in `context` to `question` and its `arrays`, and the noise that it holds."""
    training, step = question.training, question.step
    features = context.kept(FeatureStore).read(site, training, question.encoder)
    series = queries(context.plan.settings_of(training).privacy, context.task)
    # An array of another shape might fit only one number of cases, and so show that number.
    shapes = {name: array.shape for name, array in arrays.items() if array.dtype == np.float64}
    if step >= len(series) or shapes != expected_shapes(features.shape[1], context.task.outputs):
        raise SendableError("the task is no step of a differentially private fit.")

    def parts(rows: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
        return patient_parts(series[step], features[rows].astype(np.float64), labels, patients, arrays)

    return _answer(context, site, training, step, series[step], (question, arrays), parts)


def with_histogram(order: Order[Score], outgoing: Outgoing) -> Outgoing:
    """In a bounded study, add to `outgoing` the noisy histogram of its scores, in the bins that `order` brings."""
    context, request, reply, plan = order.context, order.request, outgoing.reply, order.context.plan
    if not (plan.bounded and plan.is_noisy(request.training)):
        return outgoing
    if len(request.edges) != (HELD_OUT_BINS - 1) * len(context.task.endpoints):
        raise SendableError("the task names no histogram of a bounded study.")

    def parts(_: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
        assert isinstance(reply, ModelReply) and reply.scores
        return histogram_parts(np.array(reply.scores.logit), labels, patients, np.array(request.edges), context.task)

    privacy, asked = plan.settings.privacy, (request, order.arrays)
    step, query = len(queries(privacy)), held_out_query(privacy)
    update, noise = _answer(context, order.site, request.training, step, query, asked, parts)
    return Outgoing(reply, update, masked=True, noise=[noise])


def _answer(
    context: SiteContext,
    site: str,
    training: Training,
    step: int,
    query: Query,
    asked: tuple[Message, Arrays],
    parts: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> tuple[Arrays, Noise]:
    """`parts` takes the cases' rows, labels and patients, and gives a row for each patient."""
    plan, data, split = context.plan, context.data(site), TEST if query.kind == "held out" else TRAIN
    sharers = plan.noise_sharers(site, context.shares_noise)
    noise = Noise(model=training.key, step=step, split=split, deviation=query.deviation / sharers**0.5, sharers=sharers)

    def draw() -> np.ndarray:
        rows = context.rows(site, training, split)[site]
        patients = pd.factorize(data.cases["patient"].to_numpy()[rows])[0]
        return with_noise(clipped_sum(parts(rows, data.labels[rows], patients)), noise.deviation)

    is_masked = plan.secure and site in plan.roster  # A site that only tests adds all the noise instead.
    values = drawn_once(context, site, training, str(step), asked, draw)
    return masked(context, site, asked, values, CASE_SUMS) if is_masked else {SUMS: values}, noise
