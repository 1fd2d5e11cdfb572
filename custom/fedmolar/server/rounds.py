"""The server's side of training one model: its rounds and checkpoints. Every arm goes through here."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from threading import Lock

import numpy as np

from fedmolar.errors import RunFailed
from fedmolar.models.tensor_files import Arrays, load_arrays, load_record, prefixed, save_arrays, under
from fedmolar.protocol.messages import EXTRAS, MODEL, Answer, SiteFailure, Task
from fedmolar.protocol.plan import Training
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.records import Records, Result
from fedmolar.seeds import generator
from fedmolar.server.initial import initial_model
from fedmolar.server.roster import Roster
from fedmolar.server.signals import latest_signals, record_signals
from fedmolar.server.updates import checked, with_valid_variances
from fedmolar.strategies import Update, strategy_class
from fedmolar.training.final_model import consider


class Rounds:
    def __init__(self, training: Training, roster: Roster, run: RunFolder) -> None:
        self.training, self.roster = training, roster
        self.settings = roster.study.variants[training.variant]
        self.cases = roster.training_cases(training)
        self.weights, self.layout = initial_model(run, self.settings.model, training.seed)
        self.strategy = strategy_class(training.arm)(self.settings, self.layout)
        self.result = Result.begin(training, self.settings)
        self.kept: Arrays = {}
        self._state: Arrays = {}
        self._lock = Lock()
        self._checkpoint = Records(run).checkpoint(training)
        if self._checkpoint.exists():
            saved = load_arrays(self._checkpoint)
            self.weights = under("weights", saved) or self.weights
            self._state, self.kept = under("state", saved), under("kept", saved)
            self.result = Result.model_validate(load_record(self._checkpoint))

    def run(self) -> None:
        if warning := self.strategy.warning_for(len(self._participants(0))):
            self.roster.progress.warn(warning)
        for round in range(self.result.rounds_done, self.settings.train.rounds):
            self._round(round)
            self.result.rounds_done = round + 1
            if not self.strategy.personalised:
                auc = self._validation_auc() if self._validates_apart else None
                self.kept = consider(self.kept, self.weights, round + 1, auc, self.settings.train)
            self._save()

    def ask(self, task: Task, sites: Sequence[str], arrays: Arrays | None = None, **request: object) -> Answer:
        """Ask about this training at its current round, and record the curve and effort that come back."""
        state_round = self.result.state_rounds.get(sites[0])
        answer = self.roster.ask(
            task,
            sites,
            arrays,
            training=self.training,
            round=self.result.rounds_done,
            state_round=state_round,
            **request,
        )
        for site, reply in answer.replies.items():
            with self._lock:
                self.result.add_curve(site, reply.curve)
                if reply.effort:
                    self.result.seconds += reply.effort.seconds
                    self.result.training_seconds += reply.effort.training_seconds
                    self.result.images += reply.effort.images
                    self.roster.progress.note_effort(site, reply.effort)
        return answer

    def weights_for(self, site: str) -> Arrays:
        """A site that already trains alone has its own weights, and is sent none."""
        last = self.result.state_rounds.get(site)
        return prefixed(MODEL, self.weights) if last is None or self.strategy.is_federated(last) else {}

    @property
    def needs_curve_point(self) -> bool:
        """Whether the last aggregate has yet to be validated. The next task does that, which saves a task."""
        done = self.result.rounds_done
        return done > 0 and self.strategy.is_federated(done - 1) and not self._validates_apart

    @property
    def _validates_apart(self) -> bool:
        """In a task of its own, where the server needs the result at once or the next round would not give it."""
        next_round_differs = self.strategy.sequential or self.settings.federation.fraction < 1
        return (self.settings.train.final == "best_validation" or next_round_differs) and not self.strategy.personalised

    def _round(self, round: int) -> None:
        sites, before = self._participants(round), self.weights
        federated = self.strategy.is_federated(round)
        updates: list[Update] = []
        failures: dict[str, SiteFailure] = {}
        for group in [[site] for site in sites] if self.strategy.sequential else [sorted(sites)]:
            extras = self.strategy.broadcast(self.weights, self._state) if federated else {}
            outcomes = dict(zip(group, self.roster.at_once(partial(self._train, extras=extras), group), strict=True))
            failures |= {site: outcome for site, outcome in outcomes.items() if isinstance(outcome, SiteFailure)}
            arrived = [outcome for outcome in outcomes.values() if isinstance(outcome, Update)]
            if federated and arrived:
                self._aggregate(arrived)
                updates += arrived
        if len(sites) - len(failures) < min(self.roster.quorum or 0, len(sites)):
            if self.training.home:
                raise failures[self.training.home]
            causes = " ".join(map(str, failures.values()))
            raise RunFailed(f"Round {round + 1} of {self.training.model} fell short of the quorum. {causes}")
        for site, failure in failures.items():
            self.result.updates.append(
                {"round": round + 1, "site": site, "status": failure.status, "note": failure.cause}
            )
            self.roster.progress.warn(f"{failure} Round {round + 1} of {self.training.model} went on without it.")
        if updates:
            record_signals(self.result, updates, before, self.weights, self.strategy)
            self._log_signals([update.site for update in updates], round + 1)

    def _participants(self, round: int) -> list[str]:
        """A seeded sample of the sites, in a seeded order."""
        sites = sorted(self.cases)
        share = self.settings.federation.fraction if self.strategy.is_federated(round) else 1
        order = generator(self.training.seed, "participants", round).permutation(len(sites))
        return [sites[index] for index in order[: max(1, int(share * len(sites) + 0.5))]]

    def _train(self, site: str, extras: Arrays) -> Update | SiteFailure:
        round = self.result.rounds_done
        sent = self.weights_for(site) | prefixed(EXTRAS, extras)
        shared = {name: array for name, array in self.weights.items() if name not in self.strategy.kept_at_site()}
        expected = prefixed(MODEL, shared) | prefixed(EXTRAS, extras) if self.strategy.is_federated(round) else {}
        try:
            arrays = checked(site, self.ask(Task.TRAIN, [site], sent, curve=self.needs_curve_point).arrays, expected)
        except SiteFailure as failure:
            if self.roster.quorum is None:
                raise
            return failure
        with self._lock:
            self.result.state_rounds[site] = round
            self.result.megabytes += sum(array.nbytes for array in [*sent.values(), *arrays.values()]) / 1e6
        self._announce(site, round)
        by_size = self.settings.federation.weighting == "size"
        weight = self.cases[site] / sum(self.cases.values()) if by_size else 1 / len(self.cases)
        return Update(site, under(MODEL, arrays), weight, under(EXTRAS, arrays))

    def _announce(self, site: str, round: int) -> None:
        training, train = self.training, self.settings.train
        text = f"{training.model.partition(':')[0]}: round {round + 1}/{train.rounds}, site {site}"
        if self.roster.study.has_replicates:
            text += f" ({training.variant}, fold {training.fold}, seed {training.seed})"
        self.roster.progress.say(text, work=train.cases_a_round(self.cases[site]))

    def _aggregate(self, updates: Sequence[Update]) -> None:
        aggregate = self.strategy.aggregate(self.weights, updates, self._state)
        try:
            self.weights = with_valid_variances(checked("server", aggregate, self.weights), self.layout)
        except SiteFailure as failure:
            problem = failure.cause.removeprefix("sent ")
            raise RunFailed(f"The rule of {self.training.model} gave {problem}") from None

    def _log_signals(self, sites: Sequence[str], round: int) -> None:
        for site in sites:
            run, figures = self.roster.study.tensorboard_run(self.training, site), latest_signals(self.result, site)
            self.roster.federation.log_scalars(run, figures, round * self.settings.train.local_epochs)

    def _validation_auc(self) -> float | None:
        """The mean of the sites' validation AUCs, weighted by their size."""
        weights, epoch = prefixed(MODEL, self.weights), self.result.rounds_done * self.settings.train.local_epochs

        def validate(sites: list[str]) -> None:
            self.roster.tolerating(lambda: self.ask(Task.VALIDATE, sites, weights, curve=True), "It was not validated.")

        self.roster.at_once(validate, self.roster.groups(sorted(self.cases)))
        aucs = {site: self.result.curves.get(site, {}).get(epoch, {}).get("validation_auc") for site in self.cases}
        known = {site: auc for site, auc in sorted(aucs.items()) if auc is not None}
        return float(np.average(list(known.values()), weights=[self.cases[site] for site in known])) if known else None

    def _save(self) -> None:
        weights = prefixed("weights", self.weights) if self.strategy.is_federated(0) else {}
        arrays = weights | prefixed("state", self._state) | prefixed("kept", self.kept)
        save_arrays(self._checkpoint, arrays, self.result.model_dump(mode="json"))
        with self.roster.progress.updating() as info:
            info.rounds_done += 1
