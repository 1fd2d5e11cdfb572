"""What a site does for each request. It prepares replies; `answering` decides what of them is sent."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from fedmolar.imports import slow_imports
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.messages import ComputeCost
from fedmolar.protocol.tasks import Describe, ModelRequest, Request, Summarize, SumPlacements, WriteOwnReport
from fedmolar.settings.schema import PrivacySettings
from fedmolar.site.context import SiteContext
from fedmolar.site.description import describe
from fedmolar.site.sharing import Outgoing, Stream

if TYPE_CHECKING:
    from fedmolar.site.compute import Compute

# Takes an update, the steps that made it, the settings, and the names of its frozen entries.
UpdateFilter = Callable[[Arrays, int, PrivacySettings, Collection[str]], Arrays]


class SiteTasks:
    """Torch, MONAI and the analysis take seconds to import, so only the tasks that need them do it."""

    def __init__(self, context: SiteContext, update_filter: UpdateFilter) -> None:
        self.context, self._update_filter = context, update_filter
        self._compute: Compute | None = None
        self._last_cost: ComputeCost | None = None

    def perform(self, request: Request, site: str, arrays: Arrays, stream: Stream) -> Outgoing:
        if isinstance(request, Describe):
            return describe(self.context, site)
        if isinstance(request, ModelRequest):
            outgoing = self._run_network(request, site, arrays, stream)
            self._last_cost = getattr(outgoing.reply, "cost", None)
            return outgoing
        from fedmolar.site import results

        if isinstance(request, Summarize):
            return results.summarize(self.context, site)
        if isinstance(request, SumPlacements):
            return results.sum_placements(self.context, site, request)
        assert isinstance(request, WriteOwnReport)
        return results.write_own_report(self.context, site, request, self._last_cost)

    def _run_network(self, request: ModelRequest, site: str, arrays: Arrays, stream: Stream) -> Outgoing:
        with slow_imports():
            from fedmolar.site.compute import Compute
            from fedmolar.site.network_task import NetworkTask

        self._compute = self._compute or Compute(self.context)
        task = NetworkTask(self._compute, request, site, arrays, stream)
        outgoing = task.perform()
        privacy = self.context.settings(request.training.variant).privacy
        outgoing.update = self._update_filter(outgoing.update, task.steps, privacy, task.frozen_entries)
        return outgoing
