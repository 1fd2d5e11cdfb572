"""What the server does for every model, however it is trained: keep its record, and have it scored."""

from __future__ import annotations

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from threading import Lock

from fedmolar.data.images.appearance import Appearance, pool
from fedmolar.errors import RunFailed
from fedmolar.models.model_file import Origin, SiteUse
from fedmolar.models.tensor_files import Arrays, load_arrays, load_record, prefixed, save_arrays, under
from fedmolar.privacy.bins import HELD_OUT_BINS, calibrated, histogram_for, stretch
from fedmolar.privacy.private_head import held_out_query
from fedmolar.protocol.envelopes import Answer, SiteFailure
from fedmolar.protocol.messages import MODEL
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import ModelReply, Score
from fedmolar.runs.records import Result
from fedmolar.server.initial import initial_of
from fedmolar.server.roster import Roster
from fedmolar.server.updates import Total, checked
from fedmolar.settings.loading import sets_epsilon
from fedmolar_analysis.evidence.messages import NoisyHistogram
from fedmolar_analysis.roles import POOLED


class ModelJob(ABC):
    """One model, `training`, of the study of `roster`, from its checkpoint to its result.

    Attributes:
        cases: The sites that train it, each with its number of training cases.
        histogram: In a bounded study, the bins in which its held-out scores are to be counted.
        saved: The arrays of its checkpoint, if it is resumed.
        lock: To be held around changes to `result`, which the threads of several sites make.
    """

    def __init__(self, training: Training, roster: Roster) -> None:
        self.training, self.roster, self.task, self.lock = training, roster, roster.progress.info.task, Lock()
        self.settings, self.cases = roster.plan.settings_of(training), roster.training_cases(training)
        self.initial, self._checkpoint = initial_of(training, roster), roster.records.checkpoint(training)
        self.result = Result.begin(training, self.settings)
        self.saved: Arrays = {}
        finished = roster.plan.finished.get(training)
        self.histogram = histogram_for(finished.info, finished.threshold) if finished and roster.plan.bounded else None
        if self._checkpoint.exists():
            self.saved = load_arrays(self._checkpoint)  # This verifies the record too.
            self.result = Result.model_validate(load_record(self._checkpoint, verify=False))

    @abstractmethod
    def train_and_score(self) -> None:
        """Bring the model to its final weights, and call `score_global` or `score_own_models`."""

    def run(self) -> None:
        """Train and score the model, and write its result, which marks it as done."""
        self.train_and_score()
        self.result.design, self.result.origin = self.initial.architecture, self._origin()
        self.result.encoder, self.result.appearance = self.initial.encoder, self._appearance()
        self.roster.records.write_result(self.result)
        self._checkpoint.unlink(missing_ok=True)
        self.roster.finished.append(self.training.key)

    @property
    def contributors(self) -> Collection[str]:
        """The sites whose training has gone into the model."""
        return self.cases

    @property
    def untrained_sites(self) -> list[str]:
        """The sites that only test it."""
        return [site for site in self.roster.sites if site not in self.cases]

    def score_global(self, weights: Arrays, sites: Sequence[str], validate_first: bool = False) -> None:
        """Keep the final `weights` and score them at `sites`; with `validate_first` they also end the curve."""
        self.roster.records.write_model(self.training, weights)
        self._score(sites, weights, validate_first)

    def score_own_models(self, settle: Callable[[str], Answer[ModelReply]], like: Arrays) -> None:
        """Score the model of each training site.

        Args:
            settle: Has a site settle on its own model, and returns its answer.
            like: Has the entries and shapes that such a model must have.
        """
        roster, home = self.roster, self.training.home

        def score(site: str) -> None:
            answer = settle(site)
            self.note({site: answer})
            if roster.shares_models(site):
                weights = checked(site, under(MODEL, answer.arrays), like)
                if home:
                    return self.score_global(weights, list(roster.sites))
                roster.records.write_model(self.training, weights, site)
            return self._score([site], weights=None)

        if home:
            score(home)
        else:
            self.result.has_site_models = True
            roster.at_once(partial(roster.tolerate, f"It has no {self.training.model} model.", score), list(self.cases))

    def note(self, answers: Mapping[str, Answer[ModelReply]]) -> None:
        """Record the curves and costs in `answers`, which are by site."""
        for site, answer in answers.items():
            cost = answer.reply.cost
            with self.lock:
                self.result.add_curve(site, answer.reply.curve)
                self.result.seconds += cost.seconds
                self.result.training_seconds += cost.training_seconds
                self.result.images += cost.images
            self.roster.progress.note_cost(site, cost)

    def announce(self, step: str, work: float, rounds: int = 0) -> None:
        """Say that a `step` is done, which went through `work` cases and counts as so many `rounds`."""
        training = self.training
        text = f"{training.model.partition(':')[0]}: {step}"
        if self.roster.plan.has_replicates:
            text += f" ({training.variant}, fold {training.fold}, seed {training.seed})"
        if rounds:
            self.count_rounds(rounds)
        self.roster.progress.say(text, work)

    def go_on_without(self, outcomes: Mapping[str, object], step: str) -> Collection[str]:
        """Record and return the sites whose `outcomes` of a `step` are failures. End the study if too few are left."""
        failures = {site: outcome for site, outcome in outcomes.items() if isinstance(outcome, SiteFailure)}
        if len(outcomes) - len(failures) < min(self.roster.quorum or 0, len(outcomes)):
            if self.training.home:
                raise failures[self.training.home]
            causes = " ".join(map(str, failures.values()))
            raise RunFailed(f"{step} of {self.training.model} fell short of the quorum. {causes}")
        for site, failure in failures.items():
            note = self.roster.report(failure, f"{step} of {self.training.model} went on without it.")
            self.result.updates.append(
                {"round": self.result.rounds_done + 1, "site": site, "status": failure.status, "note": note}
            )
        return failures

    def save_round(self, arrays: Arrays) -> None:
        """Count one more round as done, and write the checkpoint with `arrays`."""
        self.result.rounds_done += 1
        save_arrays(self._checkpoint, arrays, self.result.model_dump(mode="json"))
        self.count_rounds(1)

    def count_rounds(self, rounds: int) -> None:
        """Add `rounds` to the study's progress."""
        with self.roster.progress.updating() as info:
            info.rounds_done += rounds

    def _score(self, sites: Sequence[str], weights: Arrays | None, validate_first: bool = False) -> None:
        """With `weights=None`, a site scores with the model that it settled on."""
        if not self.settings.split.holds_out:
            return
        request = Score(
            training=self.training,
            architecture=self.initial.architecture,
            encoder=self.initial.encoder,
            rounds_done=self.result.rounds_done,
            validate_first=validate_first,
            weights="own" if weights is None else "sent",
            appearance=self._appearance(),
            edges=self.histogram.edges if self.histogram else [],
        )
        arrays = prefixed(MODEL, weights or {})
        answers = self.roster.ask_all(request, sites, "Its cases are left out of the results.", arrays)
        self.note(answers)
        if self.histogram:
            self._release(self.histogram, answers)
        with self.lock:
            self.result.scored_at = sorted({*self.result.scored_at, *answers})
            self.result.scores |= {site: one.reply.scores for site, one in answers.items() if one.reply.scores}

    def _release(self, empty: NoisyHistogram, answers: Mapping[str, Answer[ModelReply]]) -> None:
        """Add up the sites' noisy histograms, and record that as the study's result."""
        roster, task = self.roster, self.task
        total = Total(roster.plan, 2 * HELD_OUT_BINS * len(task.endpoints))
        roster.require_quorum(list(answers))
        for site, answer in answers.items():
            total.add(site, answer.arrays)
        counts = (stretch(task) * total.reveal()).reshape(-1, HELD_OUT_BINS).tolist()
        deviation = stretch(task) * held_out_query(self.settings.privacy).deviation * roster.noises(answers) ** 0.5
        told = empty.model_copy(update={"counts": counts, "deviation": deviation})
        with roster.progress.updating() as info:
            info.released[self.training.model] = told if roster.plan.models else calibrated(told)

    def _data_sites(self) -> list[str]:
        """The sites whose cases the model has learnt from, in the plan's order."""
        plan = self.roster.plan
        sites = plan.training_sites(self.training.variant, plan.sites)
        return [site for site in sites if self.training.home == POOLED or site in self.contributors]

    def _appearance(self) -> Appearance | None:
        """What the model's training images look like, from the sites that described theirs."""
        if self.roster.plan.is_noisy(self.training):  # Simulated sites describe them for the variants without noise.
            return None
        fold, described = self.training.fold, self.roster.appearances
        return pool(described[site][fold] for site in self._data_sites() if fold in described.get(site, {}))

    def _origin(self) -> Origin:
        plan, split, inherited = self.roster.plan, self.settings.split, self.initial.origin or Origin()
        if plan.is_noisy(self.training):  # A hash of its data would undo the noise.
            return Origin(sites=inherited.sites, complete=False)
        how = {"seed": split.seed, "folds": split.folds, "by_hash": sets_epsilon(plan.settings)}
        # From run.json, which also knows the sites that took part only in an earlier job.
        sites, known = self._data_sites(), self.roster.progress.info.sites
        uses = [
            SiteUse(data_hash=known[site].data_hash, site=site, fold=self.training.fold, **how)
            for site in sites
            if site in known and known[site].trains
        ]
        complete = inherited.complete and set(sites) <= set(known)
        return Origin(sites=tuple(dict.fromkeys([*inherited.sites, *uses])), complete=complete)


def run_jobs(job: Callable[[Training, Roster], ModelJob], trainings: Sequence[Training], roster: Roster) -> None:
    """Run a `job` for each of `trainings`, several at a time. With a quorum, one whose only site fails is left out."""

    def run(training: Training) -> None:
        roster.tolerate(f"The model {training.model} was not finished.", job(training, roster).run)
        gc.collect()  # Or the server grows by about a model each time.

    # One thread more than there are clients, so that none idles while the server aggregates or saves.
    roster.at_once(run, trainings, threads=len(roster.plan.clients) + 1)
