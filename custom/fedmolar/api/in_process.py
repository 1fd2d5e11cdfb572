"""A study that trains no network, conducted in this process by the usual server and sites, without NVFlare."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fedmolar.data.snapshot import SNAPSHOT_FILE, Snapshot
from fedmolar.data.splits import assign_splits
from fedmolar.errors import RunFailed
from fedmolar.progress import showing
from fedmolar.protocol.envelopes import Packet
from fedmolar.protocol.plan import StudyPlan
from fedmolar.runs.assembly import assemble
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.runs.provenance import new_run_info
from fedmolar.runs.tables import split_table
from fedmolar.server.coordinator import conduct_study
from fedmolar.settings.loading import amended
from fedmolar.settings.schema import Settings
from fedmolar.site.answering import answer
from fedmolar.site.context import SiteContext


def conduct_here(run: RunFolder, snapshot: Snapshot, files: Mapping[str, Path]) -> None:
    """Conduct the study of a `run` folder that has its `run.json` and the `snapshot`, or raise RunFailed.

    `files` are those of any finished models, by their `file_name`.
    """
    info = run.read_info()
    plan = StudyPlan(
        settings=info.settings,
        sites=tuple(snapshot.sites),
        workers=("here",),
        folder=str(run.path),
        view=snapshot.view,
        models=info.models,
    )
    federation = _OneClient(SiteContext.open("here", plan, run.path, "here", simulated=True))
    if failure := conduct_study(plan, run, federation, Progress(run, info), files):
        raise RunFailed(failure)


def refit_here(study: RunFolder, snapshot: Snapshot, name: str, settings: Settings) -> RunFolder:
    """Fit heads once more from the features of a simulation that has just ended, with no image read again.

    Args:
        study: That simulation, which still has its initial weights.
        snapshot: Its data.
        name: For the new run's folder, within the study's work/.
        settings: Those of the new run: on the same folds, or on all the data.

    Returns:
        The new run, assembled, and without a report.
    """
    run, split = RunFolder(study.work / "final" / name), settings.split
    settings = amended(settings, {"run.cache": settings.run.cache or str(study.features)})
    if not split.holds_out:
        everyone = assign_splits(snapshot.cases, split, split.folds, settings.federation.test_only).tolist()
        # The first fold's training images stand for all, which would have to be decoded again.
        looks = {site: {split.folds: own[0]} for site, own in snapshot.appearances.items() if 0 in own}
        snapshot = replace(snapshot, splits={split.folds: everyone}, appearances=looks)
    shutil.rmtree(run.path, ignore_errors=True)
    shutil.copytree(study.work / "initial", run.work / "initial")
    snapshot.write(run.site_work / SNAPSHOT_FILE)
    run.write_info(new_run_info(settings, simulated=True))
    with showing(wanted=False):
        conduct_here(run, snapshot, {})
        assemble(run, run, run.read_info(), split_table(snapshot))
    return run


class _OneClient:
    def __init__(self, context: SiteContext) -> None:
        self._context = context

    def exchange(self, task: str, sites: Sequence[str], packet: Packet) -> Packet:
        return answer(self._context, packet, "here", self.log_scalars)

    def log_scalars(self, run: str, figures: dict[str, float], step: int) -> None:
        """Nobody watches such a study."""

    def stop(self) -> None:
        """No exchange waits."""
