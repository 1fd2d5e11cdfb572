"""The server's side of models that are a head on a frozen encoder."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np

from fedmolar.models.tensor_files import Arrays, load_arrays, load_record
from fedmolar.privacy.fixed_point import CASE_SUMS
from fedmolar.privacy.private_head import Query, fit_private_head
from fedmolar.protocol.envelopes import Answer
from fedmolar.protocol.federation import SiteFailure
from fedmolar.protocol.messages import SUMS
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import Encode, FitOwnHead, HeadReply, Question
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.records import Records, Result
from fedmolar.server.evaluation import evaluate_global, evaluate_own_models
from fedmolar.server.initial import InitialModel, initial_model
from fedmolar.server.model_job import ModelJob
from fedmolar.server.roster import Roster
from fedmolar.server.secure_sums import SecureSum
from fedmolar.server.shared_exchange import SharedExchange, SiteSum
from fedmolar.server.updates import checked
from fedmolar.strategies import strategy_class
from fedmolar.training.head import FittedHead, Scaling, fit_head, head_weights


def send_encoders(trainings: Sequence[Training], roster: Roster, run: RunFolder) -> None:
    """Send each encoder that these models need to every site, once, to compute the site's features."""
    needed: dict[str, tuple[InitialModel, dict[str, Training]]] = {}
    for training in {(training.variant, training.seed): training for training in trainings}.values():
        initial = initial_model(run, roster.plan.variants[training.variant].model, training.seed)
        needed.setdefault(initial.encoder, (initial, {}))[1][training.variant] = training
    for encoder, (initial, by_variant) in needed.items():
        weights = initial.weights()
        Records(run).write_encoder(encoder, weights)
        request = Encode(encoder=encoder, architecture=initial.architecture, needed_by=list(by_variant.values()))
        roster.progress.say(f"Each site is computing its features with {initial.architecture.name}.")
        roster.at_once(partial(_encode, roster, request, weights), roster.groups(list(roster.sites), spread=True))


def _encode(roster: Roster, request: Encode, weights: Arrays, sites: list[str]) -> None:
    answers = roster.tolerating(lambda: roster.ask(request, sites, weights), "It has no features.")
    for site, answer in (answers or {}).items():
        roster.progress.note_cost(site, answer.reply.cost)
        roster.progress.say(f"Site {site} has its features.")


class OwnHead(ModelJob):
    """A local or centralized head, which one site fits by itself."""

    def run(self) -> None:
        features = self.initial.features
        evaluate_own_models(self, self._fit_at, like=head_weights(np.zeros(features + 1), np.zeros(features)))
        self.count_round()
        self.announce(f"site {self.training.home}", work=sum(self.cases.values()))
        self.finish()

    def _fit_at(self, site: str) -> Answer[HeadReply]:
        request = FitOwnHead(
            training=self.training, architecture=self.initial.architecture, encoder=self.initial.encoder
        )
        answer = self.roster.ask(request, [site])[site]
        self.result.penalty = answer.reply.penalty
        return answer


class _SiteLost(Exception):
    """The sums so far include a site that no longer answers."""


class FederatedHead(ModelJob):
    """A head of one of the exact arms. It is the `CaseSums` of all its sites together."""

    def __init__(self, training: Training, roster: Roster, run: RunFolder, exchange: SharedExchange) -> None:
        super().__init__(training, roster, run)
        self._exchange, self._personalised = exchange, strategy_class(training.arm).personalised
        self._path: Arrays = {}
        self._steps = count()
        if (checkpoint := self.records.checkpoint(training)).exists():
            self._path, self.result = load_arrays(checkpoint), Result.model_validate(load_record(checkpoint))
            if self.result.summed_sites != sorted(self.cases):
                self._start_again()
        self.result.summed_sites = sorted(self.cases)

    def run(self) -> None:
        with self._exchange.taking_part():
            fitted = self._fit()
        self.result.penalty = fitted.penalty
        if not fitted.validated and len(self.settings.strategy.penalties) > 1:
            self.roster.progress.warn(
                f"No site could give a validation loss for {self.training.model}, so it has the middle one of "
                f"strategy.penalties, {fitted.penalty:g}."
            )
        shared = head_weights(fitted.head, fitted.scaling.center)
        if self._personalised:
            evaluate_own_models(self, partial(self._deviate_at, fitted), like=shared)
        evaluate_global(self, shared, self.untrained_sites if self._personalised else list(self.roster.sites))
        self.count_round()
        self.announce(f"fitted with the penalty {fitted.penalty:g}", work=sum(self.cases.values()))
        self.finish()

    def moments(self) -> np.ndarray:
        return self._total("moments", {}, 1 + 2 * self.initial.features)

    def training_sums(self, head: np.ndarray, scaling: Scaling, penalty: float) -> np.ndarray:
        return self._total("training", self._arrays(head, scaling), 2 + self.initial.features, penalty)

    def validation_sums(self, head: np.ndarray, scaling: Scaling, penalty: float) -> np.ndarray:
        return self._total("validation", self._arrays(head, scaling), 2, penalty)

    def _fit(self) -> FittedHead:
        while True:
            try:
                return fit_head(self, self.settings.strategy.penalties, self._path, self._save_penalty)
            except _SiteLost:
                self._start_again()

    def _start_again(self) -> None:
        """A fit is exact only for one set of sites, so a change of sites discards what was fitted."""
        self.count_round(-self.result.rounds_done)
        self._path, self.result.rounds_done, self.result.summed_sites = {}, 0, sorted(self.cases)

    def _save_penalty(self) -> None:
        self.result.rounds_done += 1
        self.save_round(self._path)
        step = f"penalty {self.result.rounds_done}/{len(self.settings.strategy.penalties)}"
        self.announce(step, work=sum(self.cases.values()))

    def _arrays(self, head: np.ndarray, scaling: Scaling) -> Arrays:
        """A deviation is penalised on the standardised scale, so only then do sites need to know that scale."""
        if not self._personalised:
            return {"head": head}
        return {"head": head, "cases": np.array(scaling.cases), "center": scaling.center, "scale": scaling.scale}

    def _total(self, wanted: str, arrays: Arrays, size: int, penalty: float = 0) -> np.ndarray:
        sites, total = sorted(self.cases), np.zeros(size)
        about = {"training": self.training, "encoder": self.initial.encoder, "sites": sites, "step": next(self._steps)}
        question = Question.model_validate(about | {"wanted": wanted, "penalty": penalty})
        secure = SecureSum(size, CASE_SUMS) if self.roster.plan.secure else None
        failures = {}
        for site, outcome in self._exchange.ask(question, arrays).items():
            try:
                sent = self._accept(outcome, arrays)
                if secure:
                    secure.add(site, sent)
                else:
                    total += checked(site, sent, {SUMS: total})[SUMS]
            except SiteFailure as failure:
                if self.roster.quorum is None:
                    raise
                failures[site] = failure
        if failures:
            self.go_on_without(failures, len(sites), "The fit")
            self.cases = {site: cases for site, cases in self.cases.items() if site not in failures}
            raise _SiteLost
        return secure.reveal() if secure else total

    def _accept(self, outcome: SiteSum | SiteFailure, asked: Arrays) -> Arrays:
        if isinstance(outcome, SiteFailure):
            raise outcome
        self.result.seconds += outcome.seconds
        self.result.megabytes += sum(array.nbytes for array in [*asked.values(), *outcome.arrays.values()]) / 1e6
        return outcome.arrays

    def _deviate_at(self, fitted: FittedHead, site: str) -> Answer[HeadReply]:
        request = FitOwnHead(
            training=self.training,
            architecture=self.initial.architecture,
            encoder=self.initial.encoder,
            penalty=fitted.penalty,
        )
        return self.roster.ask(request, [site], self._arrays(fitted.head, fitted.scaling))[site]


class PrivateHead(FederatedHead):
    """The head of `exact` under differential privacy. It needs no checkpoint, since the sites store their answers."""

    def run(self) -> None:
        privacy, noises = self.settings.privacy, 1 if self.roster.plan.noise_shared_by else len(self.cases)
        with self._exchange.taking_part():
            head, center = fit_private_head(self._noisy_total, privacy, self.initial.features, noises)
        evaluate_global(self, head_weights(head, center), list(self.roster.sites))
        self.count_round()
        self.announce(f"fitted with epsilon {privacy.epsilon:g}", work=sum(self.cases.values()))
        self.finish()

    def _noisy_total(self, query: Query, arrays: Arrays) -> np.ndarray:
        return self._total("noisy", arrays, query.size(self.initial.features))
