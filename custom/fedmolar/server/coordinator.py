"""A whole study, as the server runs it: meet the sites, train and score every model, gather what sites share."""

from __future__ import annotations

import gc
import time
from typing import Any

from fedmolar.data.fingerprint import study_hash
from fedmolar.errors import InputError, RunFailed
from fedmolar.models.tensor_files import load_record
from fedmolar.protocol.messages import Description, Federation, Reply, SiteFailure, Task
from fedmolar.protocol.plan import Study, Training
from fedmolar.runs.folder import RunFolder, SiteInfo
from fedmolar.runs.records import Records
from fedmolar.server.evaluation import evaluate
from fedmolar.server.progress import Progress
from fedmolar.server.roster import Roster
from fedmolar.server.rounds import Rounds
from fedmolar_analysis.files import write_json

PHANTOM_NOTICE = "The data are phantoms: synthetic images, which say nothing about patients."


class Coordinator:
    def __init__(self, study: Study, run: RunFolder, federation: Federation, progress: Progress) -> None:
        self._study, self._run, self._progress = study, run, progress
        self._roster = Roster(study, federation, progress)
        self._records = Records(run)

    def run(self) -> None:
        started = time.monotonic()
        self._study.check()
        self._meet_sites()
        trainings = self._pending_trainings()
        # One more than there are clients, so that none idles while the server aggregates or saves.
        self._roster.at_once(self._train, trainings, threads=len(self._study.clients) + 1)
        if any(site.sharing != "cases" for site in self._roster.sites.values()):
            write_json(self._run.path / "shared.json", self._gather_summaries())
        if not self._progress.info.simulated:
            self._ask_for_site_reports()
        with self._progress.updating() as info:
            info.seconds["training"] = info.seconds.get("training", 0) + time.monotonic() - started
        write_json(self._records.completion_mark, {"trainings": self._roster.finished})

    def _ask_all(self, task: Task, sites: list[str], consequence: str, **request: Any) -> dict[str, Reply]:
        def ask(group: list[str]) -> dict[str, Reply]:
            answer = self._roster.tolerating(lambda: self._roster.ask(task, group, **request), consequence)
            return answer.replies if answer else {}

        answers = self._roster.at_once(ask, self._roster.groups(sites))
        return {site: reply for replies in answers for site, reply in replies.items()}

    def _meet_sites(self) -> None:
        replies = self._ask_all(Task.DESCRIBE, list(self._study.sites), "The study goes on without it.")
        sites = self._roster.sites = {site: reply.description for site, reply in replies.items() if reply.description}
        if len(self._roster.trainers) < (self._roster.quorum or 1):
            raise RunFailed(f"Too few sites are ready to train: {', '.join(self._roster.trainers) or 'none'}.")
        if len(self._roster.trainers) < len(sites):
            self._study.check_for_untrained_sites()
        with self._progress.updating() as info:
            for site, description in sites.items():
                known = info.sites[site] = _unchanged(site, info.sites.get(site), description)
                known.counts = [count.model_dump() for count in replies[site].counts or ()]
            recipes = {description.crop_recipe for description in sites.values()}
            info.crop_recipe = recipes.pop() if len(recipes) == 1 else None
            info.classes = next(iter(sites.values())).classes
            info.phantoms = any(description.phantoms for description in sites.values())
            info.data_hash = study_hash({site: known.data_hash for site, known in info.sites.items()})
        self._records.write_cases({site: reply.cases for site, reply in replies.items() if reply.cases})
        if info.phantoms:
            self._progress.say(PHANTOM_NOTICE)

    def _pending_trainings(self) -> list[Training]:
        planned = [t for t in self._study.trainings(self._roster.trainers) if self._roster.training_cases(t)]
        rounds_total = rounds_done = work_total = work_done = 0
        pending = []
        for training in planned:
            train, checkpoint = self._study.variants[training.variant].train, self._records.checkpoint(training)
            if self._records.read_result(training):
                done = train.rounds
                self._roster.finished.append(training.key)
            else:
                done = load_record(checkpoint)["rounds_done"] if checkpoint.exists() else 0
                pending.append(training)
            share = 1 if training.home else self._study.variants[training.variant].federation.fraction
            work = round(sum(map(train.cases_a_round, self._roster.training_cases(training).values())) * share)
            rounds_total, rounds_done = rounds_total + train.rounds, rounds_done + done
            work_total, work_done = work_total + work * train.rounds, work_done + work * done
        self._progress.plan(work_total, work_done)
        with self._progress.updating() as info:
            info.rounds_total, info.rounds_done = rounds_total, rounds_done
        resumed = f", resuming after {rounds_done} of {rounds_total} rounds" if rounds_done else ""
        self._progress.say(f"Training {len(planned)} model{'s' * (len(planned) > 1)}{resumed}.")
        return pending

    def _train(self, training: Training) -> None:
        def train_and_score() -> None:
            rounds = Rounds(training, self._roster, self._run)
            rounds.run()
            evaluate(rounds, self._records)
            self._records.write_result(rounds.result)
            self._records.checkpoint(training).unlink()
            self._roster.finished.append(training.key)

        self._roster.tolerating(train_and_score, f"The model {training.model} was not finished.")
        gc.collect()

    def _gather_summaries(self) -> dict[str, dict[str, Any]]:
        """Two rounds: summaries and histograms come in; pooled distributions go out, and placement sums come back."""
        from fedmolar_analysis.exchange import pool_histograms

        self._progress.say("Gathering the sites' summaries.")
        replies = self._ask_all(Task.SUMMARIZE, list(self._roster.sites), "Its summaries are missing.")
        shared = {
            site: {"level": self._roster.sites[site].sharing}
            | reply.model_dump(include={"summaries", "histograms"}, exclude_none=True)
            for site, reply in replies.items()
        }
        if histograms := {site: reply.histograms for site, reply in replies.items() if reply.histograms}:
            pooled = pool_histograms(histograms)
            sums = self._ask_all(Task.PLACEMENTS, list(histograms), "Its placement sums are missing.", pooled=pooled)
            for site, reply in sums.items():
                shared[site] |= reply.model_dump(include={"placements"}, exclude_none=True)
        return shared

    def _ask_for_site_reports(self) -> None:
        def ask(site: str) -> None:
            try:
                self._roster.ask(Task.REPORT, [site])
            except SiteFailure as failure:
                self._progress.warn(f"{failure} It has no report of its own.")

        self._progress.say("Each site is writing its own report.")
        self._roster.at_once(ask, list(self._roster.sites))


def _unchanged(site: str, known: SiteInfo | None, description: Description) -> SiteInfo:
    """A resumed study must meet each site as it left it, or models would be scored on cases they were trained on."""
    now = SiteInfo(
        sharing=description.sharing, data_hash=description.data_hash, trains=bool(description.training_cases)
    )
    if known and known.data_hash != now.data_hash:
        raise InputError(f"The data of site {site} have changed since this study began. Start a new one.")
    if known and (known.sharing, known.trains) != (now.sharing, now.trains):
        raise InputError(
            f"Site {site} has changed its `sharing` or `test_only` since this study began. Start a new one."
        )
    return known or now
