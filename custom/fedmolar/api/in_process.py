"""A study that trains nothing, conducted in this process by the usual server and sites, without NVFlare."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from fedmolar.errors import RunFailed
from fedmolar.protocol.envelopes import Packet
from fedmolar.protocol.plan import StudyPlan
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.server.coordinator import conduct_study
from fedmolar.site.answering import answer
from fedmolar.site.context import SiteContext


def conduct_here(plan: StudyPlan, run: RunFolder, files: Mapping[str, Path]) -> None:
    """Score the finished models of `plan`, whose `files` are given by their `file_name`, or raise RunFailed.

    The `run` folder must have its `run.json` and its snapshot, and the plan one worker.
    """
    federation = _OneClient(SiteContext.open(plan.workers[0], plan, run.path, "here", simulated=True))
    if failure := conduct_study(plan, run, federation, Progress(run, run.read_info()), files):
        raise RunFailed(failure)


class _OneClient:
    def __init__(self, context: SiteContext) -> None:
        self._context = context

    def exchange(self, task: str, sites: Sequence[str], packet: Packet) -> Packet:
        return answer(self._context, packet, "here", self.log_scalars)

    def log_scalars(self, run: str, figures: dict[str, float], step: int) -> None:
        """Nothing trains, so there are none."""

    def stop(self) -> None:
        """No exchange waits."""
