"""What a site does for each request. It prepares replies; `answering` decides what of them is sent."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING

from fedmolar.imports import slow_imports
from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.fixed_point import WEIGHTS
from fedmolar.privacy.masks import flatten
from fedmolar.protocol.messages import ComputeCost
from fedmolar.protocol.tasks import (
    AcceptRoster,
    Describe,
    Encode,
    FitOwnHead,
    KeyReply,
    ModelReply,
    ModelRequest,
    OfferKey,
    Propose,
    Reply,
    Request,
    Score,
    SettleOwnModel,
    Summarize,
    SumOverCases,
    SumPlacements,
    TrainRound,
    Validate,
    WriteOwnReport,
)
from fedmolar.settings.schema import PrivacySettings
from fedmolar.site.consent import check_exact_arms, check_place_on_roster, check_policy
from fedmolar.site.context import SiteContext
from fedmolar.site.description import describe
from fedmolar.site.faults import SiteFault
from fedmolar.site.keys import SiteKeys
from fedmolar.site.rounds import ProtectedRound
from fedmolar.site.scoring import check_own_records
from fedmolar.site.sharing import Outgoing, Stream

if TYPE_CHECKING:
    from fedmolar.site.compute import Compute
    from fedmolar.site.head_tasks import HeadTasks

# Takes an update, the steps that made it, the settings, and the names of its frozen entries.
UpdateFilter = Callable[[Arrays, int, PrivacySettings, Collection[str]], Arrays]


class SiteTasks:
    """Torch, MONAI and the analysis take seconds to import, so only the tasks that need them do it."""

    def __init__(self, context: SiteContext, update_filter: UpdateFilter) -> None:
        self.context, self._update_filter = context, update_filter
        self._last_cost: ComputeCost | None = None

    def perform(self, request: Request, site: str, arrays: Arrays, stream: Stream) -> Outgoing:
        if isinstance(request, OfferKey):
            return Outgoing(KeyReply(offer=SiteKeys(self.context, site).offer()))
        if isinstance(request, AcceptRoster):
            SiteKeys(self.context, site).accept(request.offers)
            return Outgoing(Reply())
        # Keys come first because an approval covers them. They say nothing of the site's data.
        check_policy(self.context)
        if isinstance(request, Propose):
            return Outgoing(Reply())
        check_place_on_roster(self.context, site)
        if self.context.plan.models and not isinstance(request, Describe | Summarize | SumPlacements):
            from fedmolar.site import validation

            return validation.perform(self.context, lambda: self._compute, request, arrays)
        if isinstance(request, Describe):
            check_exact_arms(self.context, site)
            check_own_records(self.context, site, request.scored.get(site, ()))
            return describe(self.context, site)
        if request.trainings:
            frozen = self.context.settings(request.trainings[0].variant).model.frozen
            outgoing = (
                self._on_head(request, site, arrays) if frozen else self._on_network(request, site, arrays, stream)
            )
            if isinstance(outgoing.reply, ModelReply) and outgoing.reply.cost.device:
                self._last_cost = outgoing.reply.cost
            return outgoing
        from fedmolar.site import results

        if isinstance(request, Summarize):
            return results.summarize(self.context, site)
        if isinstance(request, SumPlacements):
            return results.sum_placements(self.context, site, request)
        assert isinstance(request, WriteOwnReport)
        return results.write_own_report(self.context, site, request, self._last_cost)

    def release_memory(self) -> None:
        if "_compute" in vars(self):
            self._compute.release()

    @cached_property
    def _compute(self) -> Compute:
        with slow_imports():
            from fedmolar.site.compute import Compute

        return Compute(self.context)

    @cached_property
    def _heads(self) -> HeadTasks:
        from fedmolar.site.head_tasks import HeadTasks

        return HeadTasks(self.context)

    def _on_head(self, request: Request, site: str, arrays: Arrays) -> Outgoing:
        if isinstance(request, Encode):
            with slow_imports():
                from fedmolar.site.encoding import encode

            return encode(self._compute, self._heads.features, request, site, arrays)
        if isinstance(request, SumOverCases):
            return self._heads.sum_over_cases(request, site, arrays)
        if isinstance(request, FitOwnHead):
            return self._heads.fit_own_head(request, site, arrays)
        if isinstance(request, Score):
            return self._heads.score(request, site, arrays)
        raise SiteFault("the task is not one for a frozen encoder.")

    def _on_network(self, request: Request, site: str, arrays: Arrays, stream: Stream) -> Outgoing:
        if not isinstance(request, TrainRound | SettleOwnModel | Validate | Score):
            raise SiteFault("the task needs a frozen encoder.")
        with slow_imports():
            from fedmolar.site.network_task import NetworkTask

        task = NetworkTask(self._compute, request, site, arrays, stream)
        round = self._claim(request, site, arrays) if self.context.plan.secure and task.is_federated else None
        outgoing = task.perform()
        privacy = self.context.settings(request.training.variant).privacy
        outgoing.update = self._update_filter(outgoing.update, task.steps, privacy, task.frozen_entries)
        if round:
            assert isinstance(outgoing.reply, ModelReply)
            outgoing.reply.update_norm = task.norm_of(outgoing.update)
            outgoing.update, outgoing.masked = round.masked(flatten(outgoing.update) * task.weight, WEIGHTS), True
        return outgoing

    def _claim(self, request: ModelRequest, site: str, arrays: Arrays) -> ProtectedRound:
        number, rounds = request.rounds_done, self.context.settings(request.training.variant).train.rounds
        if number not in range(rounds) or request.state_round != (number - 1 if number else None):
            raise SiteFault("the task names no round of this study.")
        return ProtectedRound(self.context, site, request.training, number, (request, arrays))
