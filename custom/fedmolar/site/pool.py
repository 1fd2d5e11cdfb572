"""A site's part in a pool: it adds its held-out figures to those of others under masks, and sends none of its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fedmolar.data.splits import TEST, TRAIN, VALIDATION
from fedmolar.privacy.fixed_point import WHOLE_NUMBERS
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.protection import LEAST_ROSTER
from fedmolar.protocol.tasks import CheckSize, MaskedReply, Size, SizeReply, SumCounts, SumFigures
from fedmolar.runs.records import Records
from fedmolar.runs.tables import predictions_table, split_table
from fedmolar.site.context import Order
from fedmolar.site.keys import masker_of
from fedmolar.site.sharing import Outgoing


def check_size(order: Order[CheckSize]) -> Outgoing:
    """Say whether the site of `order` would withhold the figures of a held-out split."""
    context, data = order.context, order.context.data(order.site)
    held_out = [data.labels[splits == name] for splits in data.splits.values() for name in (VALIDATION, TEST)]
    least, trains = context.gate.min_cases, all(TRAIN in splits for splits in data.splits.values())
    too_small = min(map(context.rarest, held_out)) < least
    size = Size(too_small=too_small, min_cases=least, held_out=sum(map(len, held_out)))
    return Outgoing(SizeReply(size=size if trains else None))


def sum_counts(order: Order[SumCounts]) -> Outgoing:
    """Return, under masks, the site's test cases by fold, endpoint and answer, as `order` asks."""
    data, endpoints = order.context.data(order.site), order.context.task.endpoints
    answers = [one.answers(data.labels[splits == TEST]) for splits in data.splits.values() for one in endpoints]
    return _masked(order, np.ravel([np.bincount(each, minlength=2) for each in answers]))


def sum_figures(order: Order[SumFigures]) -> Outgoing:
    """Return the summaries of the site of `order`, under masks."""
    from fedmolar_analysis.evidence.together import layout_of, sums_of  # Training need not wait for SciPy.

    context, site, planned = order.context, order.site, order.context.plan.trainings([order.site])
    results = [result for result in Records(context.run_folder(site)).results() if result.scores]
    # Or two answers under one mask could differ, and so show the site's own figures.
    if not set(planned) <= {result.training for result in results}:
        raise SendableError("it has not scored every model yet.")
    predictions = predictions_table(results, split_table(context.snapshot, site), context.task)
    layout = layout_of([training.columns for training in planned], context.task)
    return _masked(order, sums_of(context.task.by_endpoint(predictions), layout))


def _masked(order: Order[SumCounts] | Order[SumFigures], values: np.ndarray) -> Outgoing:
    context, sites, masker = order.context, order.request.sites, masker_of(order.context, order.site)
    peers = {site: key for site, key in masker.roster.items() if site in sites}
    if context.gate.pool != sites or order.site not in peers or len(peers) < LEAST_ROSTER:
        raise SendableError(f"it joins one pool, of at least {LEAST_ROSTER} sites, and only before it sends a figure.")
    pieces = replace(masker, roster=peers).mask(values, WHOLE_NUMBERS, f"{order.request.task}-{context.plan.terms}")
    return Outgoing(MaskedReply(masked={name: piece.tolist() for name, piece in pieces.items()}))
