"""The one table from a request to its handler.

A handler takes an `Order` and returns what it would like to send. `answering` decides what of that leaves.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from fedmolar.imports import slow_imports
from fedmolar.protocol import tasks
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.learners import HEAD, NETWORK, Learner
from fedmolar.site.context import Order
from fedmolar.site.sharing import Outgoing

# By request, and by the learner of the models that it is about. A handler is named as module:function within this
# package, since torch and the analysis take seconds to import, and only the tasks that need them should wait.
HANDLERS: dict[tuple[type[tasks.Request], Learner | None], str] = {
    (tasks.OfferKey, None): "keys:offer_key",
    (tasks.AcceptRoster, None): "keys:accept_roster",
    (tasks.Propose, None): "consent:accept_proposal",
    (tasks.CheckSize, None): "pool:check_size",
    (tasks.SumCounts, None): "pool:sum_counts",
    (tasks.SumFigures, None): "pool:sum_figures",
    (tasks.Describe, None): "description:describe",
    (tasks.TrainRound, NETWORK): "networks:train_round",
    (tasks.Validate, NETWORK): "networks:validate",
    (tasks.SettleOwnModel, NETWORK): "networks:settle_own_model",
    (tasks.Score, NETWORK): "networks:score",
    (tasks.Encode, HEAD): "features:encode",
    (tasks.SumOverCases, HEAD): "heads:sum_over_cases",
    (tasks.FitOwnHead, HEAD): "heads:fit_own_head",
    (tasks.Score, HEAD): "heads:score",
    (tasks.Summarize, None): "results:summarize",
    (tasks.SumPlacements, None): "results:sum_placements",
    (tasks.WriteOwnReport, None): "results:write_own_report",
}


def perform(order: Order) -> Outgoing:
    """Hand an `order` that has been admitted to its handler, and return what that would send."""
    context, request = order.context, order.request
    learner = context.plan.learner(request.trainings[0]) if request.trainings else None
    if (type(request), learner) not in HANDLERS:
        raise SendableError(f"{request.task} is no task for this kind of model.")
    return _handler(HANDLERS[type(request), learner])(order)


@cache
@slow_imports()
def _handler(name: str) -> Callable[[Order], Outgoing]:
    return resolve_name(f"{__package__}.{name}")
