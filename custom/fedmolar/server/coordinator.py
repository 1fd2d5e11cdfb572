"""A whole study, as the server runs it: meet the sites, train and score every model, gather what sites share."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from fedmolar.errors import InputError, JobAborted, RunFailed
from fedmolar.models.tensor_files import DamagedFile, load_record
from fedmolar.protocol.envelopes import Federation, SiteFailure
from fedmolar.protocol.learners import HEAD, NETWORK, Learner
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.protocol.tasks import Summarize, SumPlacements, WriteOwnReport
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.runs.provenance import resumed_run_info
from fedmolar.server import heads, networks
from fedmolar.server.handshake import meet_sites
from fedmolar.server.pool import Pool, pooled_summaries
from fedmolar.server.roster import Roster
from fedmolar_analysis.evidence.messages import PooledHistograms
from fedmolar_analysis.files import write_json

# The server's half of each kind of learner. It has the functions `effort` and `train`.
_LEARNERS: dict[Learner, ModuleType] = {HEAD: heads, NETWORK: networks}


def conduct_study(
    plan: StudyPlan, run: RunFolder, federation: Federation, progress: Progress, files: Mapping[str, Path] | None = None
) -> str | None:
    """Run or resume a study.

    Args:
        plan: The study.
        run: The folder in which it works, and leaves its records.
        federation: The way to the sites.
        progress: Keeps that folder's `run.json`.
        files: The files of the plan's finished models, by their `file_name`.

    Returns:
        Why it failed, as `run.json` says too, or None.
    """
    try:
        progress.info = resumed_run_info(progress.info, plan.settings)
        _conduct(Roster(plan, run, federation, progress, files or {}))
    except Exception as error:
        expected = isinstance(error, SiteFailure | RunFailed | InputError)
        if not expected:
            logging.getLogger(__name__).exception("The study failed.")
        with progress.updating() as info:
            info.status, info.error = "failed", str(error) if expected else f"{type(error).__name__}: {error}"
            info.job_aborted = isinstance(error, JobAborted)
        return info.error
    return None


def _conduct(roster: Roster) -> None:
    started, plan, progress = time.monotonic(), roster.plan, roster.progress
    roster.records.completion_mark.unlink(missing_ok=True)
    plan.check()
    meet_sites(roster)
    pending = _pending_trainings(roster)
    for kind, learner in _LEARNERS.items():
        learner.train([training for training in pending if plan.learner(training) == kind], roster)
    if plan.settings.split.holds_out:
        if not plan.bounded and any(site.sharing != "cases" for site in roster.sites.values()):
            write_json(roster.run.path / "shared.json", _gather_summaries(roster))
        if not progress.info.simulated:
            _deliver(roster)
    with progress.updating() as info:
        info.seconds["training"] = info.seconds.get("training", 0) + time.monotonic() - started
    write_json(roster.records.completion_mark, {"trainings": roster.finished})


def _pending_trainings(roster: Roster) -> list[Training]:
    """The models that have no result yet. It also tells the progress how much is done."""
    plan = roster.plan
    planned = [one for one in plan.trainings(roster.trainers) if plan.models or roster.training_cases(one)]
    roster.finished += [one.key for one in planned if roster.records.read_result(one)]
    rounds_total = rounds_done = work_total = work_done = 0
    for training in planned:
        rounds, work = _LEARNERS[plan.learner(training)].effort(training, roster)
        done = rounds if training.key in roster.finished else _saved_rounds(training, roster)
        rounds_total, rounds_done = rounds_total + rounds, rounds_done + done
        work_total, work_done = work_total + work * rounds, work_done + work * done
    roster.progress.plan(work_total, work_done)
    with roster.progress.updating() as info:
        info.rounds_total, info.rounds_done = rounds_total, rounds_done
    verb, models = "Scoring" if plan.models else "Training", "model" if len(planned) == 1 else "models"
    resumed = f", resuming after {rounds_done} of {rounds_total} rounds" if rounds_done else ""
    roster.progress.say(f"{verb} {len(planned)} {models}{resumed}.")
    return [one for one in planned if one.key not in roster.finished]


def _saved_rounds(training: Training, roster: Roster) -> int:
    """The rounds in a model's checkpoint. A damaged one is deleted, since training again gives the same model."""
    checkpoint = roster.records.checkpoint(training)
    try:
        return load_record(checkpoint)["rounds_done"] if checkpoint.exists() else 0
    except DamagedFile:
        roster.progress.say(f"{checkpoint} is damaged, so {training.model} is trained again from its start.")
        checkpoint.unlink()
        return 0


def _gather_summaries(roster: Roster) -> dict[str, dict[str, Any]]:
    """Gather in two rounds: summaries and histograms come in; pooled ones go out, and placement sums come back."""
    from fedmolar_analysis.evidence.exchange import (
        pool_histograms,  # It needs pandas, which the server otherwise does not.
    )

    roster.progress.say("Gathering the sites' summaries.")
    pool = Pool.of(roster)
    answers = roster.ask_all(
        Summarize(), [site for site in roster.sites if site not in pool.sites], "Its summaries are missing."
    )
    shared: dict[str, dict[str, Any]] = {
        site: {"level": roster.sites[site].sharing} | answer.reply.parts() for site, answer in answers.items()
    }
    if histograms := {site: sent["histograms"] for site, sent in shared.items() if "histograms" in sent}:
        request = SumPlacements(pooled=PooledHistograms.model_validate(pool_histograms(histograms)))
        for site, answer in roster.ask_all(request, list(histograms), "Its placement sums are missing.").items():
            shared[site] |= answer.reply.parts()
    return shared | pooled_summaries(roster, pool)


def _deliver(roster: Roster) -> None:
    from fedmolar.reporting.completion import preview

    roster.progress.say("Each site is getting the result, and writing its own report.")
    result, model = preview(roster.run, roster.progress.info)
    request = WriteOwnReport(result=result, model=model, cautions=roster.progress.info.cautions)
    roster.ask_all(request, list(roster.sites), "It has no report of its own.", tolerant=True)
