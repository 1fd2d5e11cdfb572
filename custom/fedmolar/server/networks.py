"""The server's half of the network learner: rounds and checkpoints. Every arm that trains one goes through here."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from fedmolar.errors import RunFailed
from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.privacy.fixed_point import WEIGHTS
from fedmolar.privacy.masks import unflatten
from fedmolar.protocol.envelopes import Answer, SiteFailure
from fedmolar.protocol.messages import EXTRAS, MODEL
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import ModelReply, SettleOwnModel, TrainRound, Validate
from fedmolar.seeds import generator
from fedmolar.server.model_job import ModelJob, run_jobs
from fedmolar.server.roster import Roster
from fedmolar.server.signals import latest_signals, record_signals
from fedmolar.server.updates import Total, checked, with_valid_variances
from fedmolar.strategies import Update, strategy_class
from fedmolar.training.final_model import final_weights, kept_after_round
from fedmolar_analysis.roles import POOLED


def effort(training: Training, roster: Roster) -> tuple[int, int]:
    """Return the rounds of `training`, and the cases that each goes through at the sites of `roster`."""
    settings = roster.plan.settings_of(training)
    if training.kind == "finished":
        return 1, 1
    if _original(training, roster):
        return settings.train.rounds, 1
    cases = sum(map(settings.train.cases_a_round, roster.training_cases(training).values()))
    return settings.train.rounds, round(cases * (1 if training.home else settings.federation.fraction))


def train(trainings: Sequence[Training], roster: Roster) -> None:
    """Train and score the networks `trainings` at the sites of `roster`."""
    # Finished models go one at a time, so that each is sent only to the sites that have scored all before it.
    for training in trainings if roster.plan.models else ():
        _Finished(training, roster).run()
    to_train = [training for training in trainings if training.kind != "finished"]
    run_jobs(_Rounds, [training for training in to_train if not _original(training, roster)], roster)
    run_jobs(_repeat_job, [training for training in to_train if _original(training, roster)], roster)


def _repeat_job(training: Training, roster: Roster) -> ModelJob:
    """The original may have failed, or be from before the study grew, and a model that was begun goes on."""
    original, records = _original(training, roster), roster.records
    is_there = original and original.key in roster.finished and records.has_model(original)
    return (_Repeat if is_there and not records.checkpoint(training).exists() else _Rounds)(training, roster)


def _original(training: Training, roster: Roster) -> Training | None:
    """The other model of the study that is the same network, if its site lets the server have it."""
    return roster.plan.original_of(training) if training.home and roster.shares_models(training.home) else None


class _Finished(ModelJob):
    """A model of a validation: its initial weights are its final ones."""

    def train_and_score(self) -> None:
        roster = self.roster
        self.score_global(self.initial.weights(), list(roster.sites))
        # The models are compared on the same cases, so a site that fails one counts for none.
        roster.sites = {site: about for site, about in roster.sites.items() if site in self.result.scored_at}
        roster.require_quorum(list(roster.sites))
        self.announce(f"scored at {', '.join(self.result.scored_at)}", work=1, rounds=1)


class _Repeat(ModelJob):
    """A local model is the same whichever other site is left out, so it is trained once and then only scored."""

    def train_and_score(self) -> None:
        roster, rounds = self.roster, self.settings.train.rounds
        original = roster.plan.original_of(self.training)
        assert original is not None
        trained, ((_, weights),) = roster.records.read_result(original), roster.records.models(original)
        self.result.curves, self.result.rounds_done = trained.curves if trained else {}, rounds
        for site, curve in self.result.curves.items():
            for epoch, figures in sorted(curve.items()):
                roster.federation.log_scalars(roster.plan.tensorboard_run(self.training, site), figures, epoch)
        self.score_global(weights, list(roster.sites))
        self.announce(f"site {self.training.home}, already trained", work=rounds, rounds=rounds)


class _Rounds(ModelJob):
    """A network that trains by its arm's strategy."""

    def __init__(self, training: Training, roster: Roster) -> None:
        super().__init__(training, roster)
        self._strategy = strategy_class(training.arm)(self.settings, self.initial.layout)
        saved, self.saved = self.saved, {}  # So that the checkpoint's weights are freed after the next round.
        self._weights = under("weights", saved) or self.initial.weights()
        self._state, self._kept = under("state", saved), under("kept", saved)

    def train_and_score(self) -> None:
        if warning := self._strategy.warning_for(len(self._participants(0))):
            self.roster.progress.warn(warning)
        for round in range(self.result.rounds_done, self.settings.train.rounds):
            if self.roster.plan.secure and self._strategy.is_federated(round):
                self._secure_round()
            else:
                self._round(round)
            self._keep_if_final(round)
            weights = prefixed("weights", self._weights) if self._strategy.is_federated(0) else {}
            self.save_round(weights | prefixed("state", self._state) | prefixed("kept", self._kept))
        if self._strategy.personalised:
            self.score_own_models(lambda site: self._ask(SettleOwnModel, site, self._weights_for(site)), self._weights)
        if self._scores_with_global_model:
            sites = self.untrained_sites if self._strategy.personalised else list(self.roster.sites)
            validate_first = self._lacks_curve_point and not self._strategy.personalised
            self.score_global(final_weights(self._kept, self._weights), sites, validate_first)

    @property
    def contributors(self) -> Collection[str]:
        """Under a quorum or `federation.fraction`, a site may have had no round."""
        return self.result.state_rounds

    @property
    def _scores_with_global_model(self) -> bool:
        """A personalised arm does so only at the sites that never train."""
        return not self.training.home and (not self._strategy.personalised or bool(self.untrained_sites))

    @property
    def _lacks_curve_point(self) -> bool:
        """Whether the last aggregate has yet to be validated. The next task does that, which saves a task."""
        done = self.result.rounds_done
        return done > 0 and self._strategy.is_federated(done - 1) and not self._validates_apart

    @property
    def _validates_apart(self) -> bool:
        """Whether validation is a task of its own: the server needs its result now, or no next round would give it."""
        next_round_differs = self._strategy.sequential or self.settings.federation.fraction < 1
        needed_now = self.settings.train.final == "best_validation"
        return (needed_now or next_round_differs) and not self._strategy.personalised

    def _round(self, round: int) -> None:
        sites, before = self._participants(round), self._weights
        federated = self._strategy.is_federated(round)
        updates: list[Update] = []
        outcomes: dict[str, Update | SiteFailure] = {}
        for group in [[site] for site in sites] if self._strategy.sequential else [sorted(sites)]:
            extras = self._strategy.broadcast(self._weights, self._state) if federated else {}
            train = partial(self.roster.attempt, self._train, extras)
            outcomes |= zip(group, self.roster.at_once(train, group), strict=True)
            arrived = [outcome for outcome in map(outcomes.get, group) if isinstance(outcome, Update)]
            if federated and arrived:
                self._aggregate(arrived)
                updates += arrived
        self.go_on_without(outcomes, f"Round {round + 1}")
        if updates:
            record_signals(self.result, updates, before, self._weights, self._strategy)
            self._log_signals([update.site for update in updates], round + 1)

    def _secure_round(self) -> None:
        """All sites train, and the rule gets one update: their weighted mean."""
        sites, extras = sorted(self.cases), self._strategy.broadcast(self._weights, self._state)
        expected = self._expected_update(extras)
        total = Total(self.roster.plan, sum(array.size for array in expected.values()), WEIGHTS)

        def train(site: str) -> float | None:
            with self._turn(site, extras) as answer:
                total.add(site, answer.arrays)
            return answer.reply.update_norm

        norms = dict(zip(sites, self.roster.at_once(train, sites), strict=True))
        summed_weights = sum(self.cases.values()) if self.settings.federation.weighting == "size" else len(sites)
        mean = checked(POOLED, unflatten(total.reveal() / summed_weights, expected), expected)
        self._aggregate([Update(POOLED, under(MODEL, mean), 1.0, under(EXTRAS, mean))])
        for site, norm in norms.items():  # The one signal left is the one that each site measures itself.
            row = {"round": self.result.rounds_done + 1, "site": site, "status": "ok", "note": ""}
            self.result.updates.append(row | {"weight": self._share_of(site), "update_norm": norm})
        self._log_signals(sites, self.result.rounds_done + 1)

    def _participants(self, round: int) -> list[str]:
        """A seeded sample of the sites, in a seeded order."""
        sites = sorted(self.cases)
        share = self.settings.federation.fraction if self._strategy.is_federated(round) else 1
        order = generator(self.training.seed, "participants", round).permutation(len(sites))
        return [sites[index] for index in order[: max(1, int(share * len(sites) + 0.5))]]

    def _train(self, extras: Arrays, site: str) -> Update:
        expected = self._expected_update(extras) if self._strategy.is_federated(self.result.rounds_done) else {}
        with self._turn(site, extras) as answer:
            arrays = checked(site, answer.arrays, expected)
        return Update(site, under(MODEL, arrays), self._share_of(site), under(EXTRAS, arrays))

    def _expected_update(self, extras: Arrays) -> Arrays:
        shared = {name: array for name, array in self._weights.items() if name not in self._strategy.kept_at_site()}
        return prefixed(MODEL, shared) | prefixed(EXTRAS, extras)

    @contextmanager
    def _turn(self, site: str, extras: Arrays) -> Iterator[Answer[ModelReply]]:
        """Have a site train. Its round counts only once the block has accepted its answer."""
        round, train = self.result.rounds_done, self.settings.train
        sent = self._weights_for(site) | prefixed(EXTRAS, extras)
        answer = self._ask(TrainRound, site, sent)
        self.note({site: answer})
        yield answer
        with self.lock:
            self.result.state_rounds[site] = round
            self.result.megabytes += sum(array.nbytes for array in [*sent.values(), *answer.arrays.values()]) / 1e6
        self.announce(f"round {round + 1}/{train.rounds}, site {site}", work=train.cases_a_round(self.cases[site]))

    def _share_of(self, site: str) -> float:
        by_size = self.settings.federation.weighting == "size"
        return self.cases[site] / sum(self.cases.values()) if by_size else 1 / len(self.cases)

    def _ask(self, kind: type[TrainRound | SettleOwnModel], site: str, arrays: Arrays) -> Answer[ModelReply]:
        request = kind(
            training=self.training,
            architecture=self.initial.architecture,
            rounds_done=self.result.rounds_done,
            state_round=self.result.state_rounds.get(site),
            validate_first=self._lacks_curve_point,
        )
        return self.roster.ask(request, [site], arrays)[site]

    def _weights_for(self, site: str) -> Arrays:
        """The global model, unless the site already trains alone from weights of its own."""
        last = self.result.state_rounds.get(site)
        return prefixed(MODEL, self._weights) if last is None or self._strategy.is_federated(last) else {}

    def _aggregate(self, updates: Sequence[Update]) -> None:
        aggregate = self._strategy.aggregate(self._weights, updates, self._state)
        try:
            self._weights = with_valid_variances(checked(POOLED, aggregate, self._weights), self.initial.layout)
        except SiteFailure as failure:  # `checked` speaks of what a site sent, but these are the server's own.
            raise RunFailed(f"The rule of {self.training.model} gave {failure.cause.removeprefix('sent ')}") from None

    def _log_signals(self, sites: Sequence[str], round: int) -> None:
        for site in sites:
            run, figures = self.roster.plan.tensorboard_run(self.training, site), latest_signals(self.result, site)
            self.roster.federation.log_scalars(run, figures, round * self.settings.train.local_epochs)

    def _keep_if_final(self, round: int) -> None:
        """Apply `train.final` and `train.average_last` to the global model, over the rounds in which it changes."""
        train = self.settings.train
        if self._scores_with_global_model and self._strategy.is_federated(round):
            validated = self._validates_apart or train.final == "best_validation"
            auc = self._validation_auc(round + 1) if validated else None
            rounds_left = sum(map(self._strategy.is_federated, range(round + 1, train.rounds)))
            self._kept = kept_after_round(self._kept, self._weights, rounds_left, auc, train)

    def _validation_auc(self, rounds_done: int) -> float | None:
        """The mean of the global model's validation AUCs, weighted by the sites' size."""
        request = Validate(
            training=self.training,
            architecture=self.initial.architecture,
            rounds_done=rounds_done,
            on_curve=not self._strategy.personalised,
        )
        weights = prefixed(MODEL, self._weights)
        answers = self.roster.ask_all(request, sorted(self.cases), "It was not validated.", weights)
        if request.on_curve:
            self.note(answers)
        points = {site: point for site, answer in answers.items() for point in answer.reply.curve}
        known = {site: point.validation_auc for site, point in points.items() if point.validation_auc is not None}
        return float(np.average(list(known.values()), weights=[self.cases[site] for site in known])) if known else None
