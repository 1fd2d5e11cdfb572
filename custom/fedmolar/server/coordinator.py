"""A whole study, as the server runs it: meet the sites, train and score every model, gather what sites share."""

from __future__ import annotations

import gc
import logging
import time
from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

from fedmolar.errors import InputError, JobAborted, RunFailed
from fedmolar.models.tensor_files import DamagedFile, load_arrays, load_record
from fedmolar.protocol.federation import Federation, SiteFailure
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.protocol.tasks import Summarize, SumPlacements, WriteOwnReport
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.runs.provenance import resumed_run_info
from fedmolar.runs.records import Records
from fedmolar.server.handshake import meet_sites
from fedmolar.server.heads import FederatedHead, OwnHead, PrivateHead, send_encoders
from fedmolar.server.roster import Roster
from fedmolar.server.rounds import Rounds
from fedmolar.server.shared_exchange import SharedExchange
from fedmolar.server.twins import CopyOfTwin, can_copy, shared_twin
from fedmolar.strategies import is_exact
from fedmolar_analysis.files import write_json
from fedmolar_analysis.messages import PooledHistograms

_FITS_TOGETHER = 32  # Each has a thread, and a part in every message.

logger = logging.getLogger(__name__)


def conduct_study(
    plan: StudyPlan,
    run: RunFolder,
    federation: Federation,
    progress: Progress,
    conductor: Callable[..., Coordinator] | None = None,
) -> str | None:
    """Run or resume the study. If it fails, `run.json` says why, and so does the text returned."""
    try:
        progress.info = resumed_run_info(progress.info, plan.settings)
        Records(run).completion_mark.unlink(missing_ok=True)
        (conductor or Coordinator)(plan, run, federation, progress).run()
    except Exception as error:
        expected = isinstance(error, SiteFailure | RunFailed | InputError)
        if not expected:
            logger.exception("The study failed.")
        with progress.updating() as info:
            info.status, info.error = "failed", str(error) if expected else f"{type(error).__name__}: {error}"
            info.job_aborted = isinstance(error, JobAborted)
        return info.error
    return None


class Coordinator:
    def __init__(self, plan: StudyPlan, run: RunFolder, federation: Federation, progress: Progress) -> None:
        self._plan, self._run, self._progress = plan, run, progress
        self._roster = Roster(plan, federation, progress)
        self._records = Records(run)

    def run(self) -> None:
        started = time.monotonic()
        self._plan.check()
        meet_sites(self._roster, self._run)
        trainings = self._pending_trainings()
        heads = [training for training in trainings if self._plan.variants[training.variant].model.frozen]
        send_encoders(heads, self._roster, self._run)
        exact = [training for training in heads if is_exact(training.arm)]
        together = [exact[first : first + _FITS_TOGETHER] for first in range(0, len(exact), _FITS_TOGETHER)]
        jobs = [partial(self._fit_together, some) for some in together]
        repeats = [training for training in trainings if shared_twin(training, self._roster)]
        jobs += [partial(self._train, one) for one in trainings if not is_exact(one.arm) and one not in repeats]
        # One more than there are clients, so that none idles while the server aggregates or saves.
        threads = len(self._plan.clients) + 1
        self._roster.at_once(call, jobs, threads)
        self._roster.at_once(self._train, repeats, threads)
        has_results = self._plan.settings.split.holds_out
        if has_results and any(site.sharing != "cases" for site in self._roster.sites.values()):
            write_json(self._run.path / "shared.json", self._gather_summaries())
        if has_results and not self._progress.info.simulated:
            self._ask_for_site_reports()
        with self._progress.updating() as info:
            info.seconds["training"] = info.seconds.get("training", 0) + time.monotonic() - started
        write_json(self._records.completion_mark, {"trainings": self._roster.finished})

    def _pending_trainings(self) -> list[Training]:
        planned = [t for t in self._plan.trainings(self._roster.trainers) if self._roster.training_cases(t)]
        rounds_total = rounds_done = work_total = work_done = 0
        pending = []
        for training in planned:
            rounds, work = self._rounds_and_work(training)
            if self._records.read_result(training):
                done = rounds
                self._roster.finished.append(training.key)
            else:
                done = self._saved_rounds(training)
                pending.append(training)
            rounds_total, rounds_done = rounds_total + rounds, rounds_done + done
            work_total, work_done = work_total + work * rounds, work_done + work * done
        self._progress.plan(work_total, work_done)
        with self._progress.updating() as info:
            info.rounds_total, info.rounds_done = rounds_total, rounds_done
        resumed = f", resuming after {rounds_done} of {rounds_total} rounds" if rounds_done else ""
        self._progress.say(f"Training {len(planned)} {'model' if len(planned) == 1 else 'models'}{resumed}.")
        return pending

    def _rounds_and_work(self, training: Training) -> tuple[int, int]:
        """The steps in which a model is saved, and the cases that each of them goes through."""
        settings, cases = self._plan.variants[training.variant], self._roster.training_cases(training).values()
        if settings.model.frozen:
            in_one = training.home or self._plan.is_noisy(training)
            return 1 if in_one else len(settings.strategy.penalties) + 1, sum(cases)
        if shared_twin(training, self._roster):
            return settings.train.rounds, 1
        share = 1 if training.home else settings.federation.fraction
        return settings.train.rounds, round(sum(map(settings.train.cases_a_round, cases)) * share)

    def _saved_rounds(self, training: Training) -> int:
        """The rounds in a model's checkpoint. A damaged one is deleted, since training again gives the same model."""
        checkpoint = self._records.checkpoint(training)
        if not checkpoint.exists():
            return 0
        try:
            load_arrays(checkpoint)
        except DamagedFile:
            self._progress.say(f"{checkpoint} is damaged, so {training.model} is trained again from its start.")
            checkpoint.unlink()
            return 0
        return load_record(checkpoint)["rounds_done"]

    def _train(self, training: Training) -> None:
        kind: type[OwnHead | Rounds | CopyOfTwin] = Rounds
        if self._plan.variants[training.variant].model.frozen:
            kind = OwnHead
        elif can_copy(training, self._roster, self._records):
            kind = CopyOfTwin
        consequence = f"The model {training.model} was not finished."
        self._roster.tolerating(kind(training, self._roster, self._run).run, consequence)
        gc.collect()

    def _fit_together(self, trainings: list[Training]) -> None:
        exchange = SharedExchange(self._roster, len(trainings))
        kinds = {training: PrivateHead if self._plan.is_noisy(training) else FederatedHead for training in trainings}
        fits = [kind(training, self._roster, self._run, exchange) for training, kind in kinds.items()]
        self._roster.at_once(call, [fit.run for fit in fits])

    def _gather_summaries(self) -> dict[str, dict[str, Any]]:
        """Gather in two rounds: summaries and histograms come in; pooled ones go out, and placement sums come back."""
        from fedmolar_analysis.exchange import pool_histograms

        roster = self._roster
        self._progress.say("Gathering the sites' summaries.")
        answers = roster.ask_all(Summarize(), list(roster.sites), "Its summaries are missing.")
        shared: dict[str, dict[str, Any]] = {
            site: {"level": roster.sites[site].sharing} | answer.reply.parts() for site, answer in answers.items()
        }
        if histograms := {site: sent["histograms"] for site, sent in shared.items() if "histograms" in sent}:
            request = SumPlacements(pooled=PooledHistograms.model_validate(pool_histograms(histograms)))
            for site, answer in roster.ask_all(request, list(histograms), "Its placement sums are missing.").items():
                shared[site] |= answer.reply.parts()
        return shared

    def _ask_for_site_reports(self) -> None:
        def ask(site: str) -> None:
            try:
                self._roster.ask(WriteOwnReport(cautions=self._progress.info.cautions), [site])
            except SiteFailure as failure:
                self._progress.warn(f"{failure} It has no report of its own.")

        self._progress.say("Each site is writing its own report.")
        self._roster.at_once(ask, list(self._roster.sites))
