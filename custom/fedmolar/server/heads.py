"""The server's half of the head learner: it sends the frozen encoder once, and fits heads from the sites' sums."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count

import numpy as np

from fedmolar.models.tensor_files import Arrays, save_arrays
from fedmolar.privacy.private_head import Query, fit_private_head
from fedmolar.protocol.envelopes import Answer, SiteFailure
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import Encode, FitOwnHead, ModelReply, Question
from fedmolar.server.batching import Batcher
from fedmolar.server.initial import InitialModel, initial_of
from fedmolar.server.model_job import ModelJob, run_jobs
from fedmolar.server.roster import Roster
from fedmolar.server.updates import Total
from fedmolar.training.head import FittedHead, Scaling, fit_head, head_weights, zero_head

_FITS_TOGETHER = 32  # Each has a thread, and a part in every message.


def effort(training: Training, roster: Roster) -> tuple[int, int]:
    """Return the steps in which the head `training` is saved, and its cases at the sites of `roster`."""
    in_one = training.home or roster.plan.is_noisy(training)
    steps = 1 if in_one else len(roster.plan.settings_of(training).strategy.penalties) + 1
    return steps, sum(roster.training_cases(training).values())


def train(trainings: Sequence[Training], roster: Roster) -> None:
    """Fit and score the heads `trainings` at the sites of `roster`."""
    _send_encoders(trainings, roster)
    federated = [training for training in trainings if not training.home]
    batches = [federated[first : first + _FITS_TOGETHER] for first in range(0, len(federated), _FITS_TOGETHER)]
    # Side by side, since a batch of fits keeps only one client busy at a time.
    work = [partial(_fit_together, batch) for batch in batches]
    work.append(partial(run_jobs, _OwnHead, [training for training in trainings if training.home]))
    roster.at_once(lambda fit: fit(roster), work, threads=len(roster.plan.clients) + 1)


def _fit_together(trainings: Sequence[Training], roster: Roster) -> None:
    batcher = Batcher(roster, len(trainings))
    fits = [(_PrivateHead if roster.plan.is_noisy(one) else _ExactHead)(one, roster, batcher) for one in trainings]
    roster.at_once(ModelJob.run, fits)


def _send_encoders(trainings: Sequence[Training], roster: Roster) -> None:
    """Send each encoder that these models need to every site, once, to compute the site's features."""
    needed: dict[str, tuple[InitialModel, dict[str, Training]]] = {}
    for training in {(training.variant, training.seed): training for training in trainings}.values():
        initial = initial_of(training, roster)
        needed.setdefault(initial.encoder, (initial, {}))[1][training.variant] = training
    for encoder, (initial, by_variant) in needed.items():
        weights = initial.weights()
        save_arrays(roster.records.encoder_file(encoder), weights)
        request = Encode(encoder=encoder, architecture=initial.architecture, needed_by=list(by_variant.values()))
        roster.progress.say(f"Each site is computing its features with {initial.architecture.name}.")
        roster.at_once(partial(_encode, roster, request, weights), roster.groups(list(roster.sites), spread=True))


def _encode(roster: Roster, request: Encode, weights: Arrays, sites: list[str]) -> None:
    for site, answer in roster.ask_all(request, sites, "It has no features.", weights).items():
        roster.progress.note_cost(site, answer.reply.cost)
        roster.progress.say(f"Site {site} has its features.")


def _fit_at(job: ModelJob, site: str, penalty: float | None = None, shared: Arrays | None = None) -> Answer[ModelReply]:
    """Have a site fit a head of its own: alone, or as a deviation from a `shared` one."""
    about = {"training": job.training, "architecture": job.initial.architecture, "encoder": job.initial.encoder}
    answer = job.roster.ask(FitOwnHead(**about, penalty=penalty), [site], shared)[site]
    job.result.penalty = answer.reply.penalty
    return answer


class _OwnHead(ModelJob):
    """A local or centralized head, which one site fits by itself."""

    def train_and_score(self) -> None:
        features = self.initial.features
        like = head_weights(zero_head(features, self.task.outputs), np.zeros(features))
        self.score_own_models(partial(_fit_at, self), like)
        self.announce(f"site {self.training.home}", work=sum(self.cases.values()), rounds=1)


class _SiteLost(Exception):
    """The sums so far include a site that no longer answers."""


class _FederatedHead(ModelJob):
    """A head that is fitted from totals over its sites. Each kind of head is a subclass."""

    def __init__(self, training: Training, roster: Roster, batcher: Batcher) -> None:
        super().__init__(training, roster)
        self._batcher, self._steps = batcher, count()

    def _total(self, wanted: str, arrays: Arrays, size: int, penalty: float = 0) -> np.ndarray:
        """The sum over all sites of the `size` values that site/heads.py gives for `wanted`."""
        sites, total = sorted(self.cases), Total(self.roster.plan, size)
        about = {"training": self.training, "encoder": self.initial.encoder, "sites": sites, "step": next(self._steps)}

        def take_in(site: str, answer: Answer[ModelReply] | SiteFailure) -> None:
            if isinstance(answer, SiteFailure):
                raise answer
            self.result.seconds += answer.reply.cost.seconds
            self.result.megabytes += sum(one.nbytes for one in [*arrays.values(), *answer.arrays.values()]) / 1e6
            total.add(site, answer.arrays)

        answers = self._batcher.ask(Question(**about, wanted=wanted, penalty=penalty), arrays)
        outcomes = {site: self.roster.attempt(take_in, site, answer) for site, answer in answers.items()}
        if lost := self.go_on_without(outcomes, "The fit"):
            self.cases = {site: cases for site, cases in self.cases.items() if site not in lost}
            raise _SiteLost
        return total.reveal()


class _ExactHead(_FederatedHead):
    """A head of one of the exact arms. It is the `CaseSums` of all its sites together."""

    def train_and_score(self) -> None:
        with self._batcher.taking_part():
            fitted = self._fit()
        self.result.penalty = fitted.penalty
        if not fitted.validated and len(self.settings.strategy.penalties) > 1:
            self.roster.progress.warn(
                f"No site could give a validation loss for {self.training.model}, so it has the middle one of "
                f"strategy.penalties, {fitted.penalty:g}."
            )
        weights, personalised = head_weights(fitted.head, fitted.scaling.center), self.training.kind == "personalised"
        if personalised:
            shared = self._arrays(fitted.head, fitted.scaling)
            self.score_own_models(partial(_fit_at, self, penalty=fitted.penalty, shared=shared), like=weights)
        self.score_global(weights, self.untrained_sites if personalised else list(self.roster.sites))
        self.announce(f"fitted with the penalty {fitted.penalty:g}", work=sum(self.cases.values()), rounds=1)

    def moments(self) -> np.ndarray:
        return self._total("moments", {}, 1 + 2 * self.initial.features)

    def training_sums(self, head: np.ndarray, scaling: Scaling, penalty: float) -> np.ndarray:
        return self._total("training", self._arrays(head, scaling), 1 + head.size, penalty)

    def validation_sums(self, head: np.ndarray, scaling: Scaling, penalty: float) -> np.ndarray:
        return self._total("validation", self._arrays(head, scaling), 2, penalty)

    def _fit(self) -> FittedHead:
        while True:
            # A fit is exact only for one set of sites, so a change of sites discards what was fitted.
            if self.result.summed_sites != sorted(self.cases):
                self.count_rounds(-self.result.rounds_done)
                self.saved, self.result.rounds_done, self.result.summed_sites = {}, 0, sorted(self.cases)
            with suppress(_SiteLost):
                return fit_head(
                    self, self.settings.strategy.penalties, self.saved, self._save_penalty, self.task.outputs
                )

    def _save_penalty(self) -> None:
        self.save_round(self.saved)
        step = f"penalty {self.result.rounds_done}/{len(self.settings.strategy.penalties)}"
        self.announce(step, work=sum(self.cases.values()))

    def _arrays(self, head: np.ndarray, scaling: Scaling) -> Arrays:
        """A deviation is penalised on the standardised scale, so only then do sites need to know that scale."""
        if self.training.kind != "personalised":
            return {"head": head}
        return {"head": head, "cases": np.array(scaling.cases), "center": scaling.center, "scale": scaling.scale}


class _PrivateHead(_FederatedHead):
    """The head of `exact` under differential privacy. It needs no checkpoint, since the sites store their answers."""

    def train_and_score(self) -> None:
        privacy, features, roster = self.settings.privacy, self.initial.features, self.roster

        def ask(query: Query, arrays: Arrays) -> np.ndarray:
            return self._total("noisy", arrays, query.size(features))

        with self._batcher.taking_part():
            head, center, self.histogram = fit_private_head(
                ask, privacy, features, roster.noises(self.cases), self.settings.model.grid, self.task
            )
        self.score_global(head_weights(head, center), list(roster.sites))
        self.announce(f"fitted with epsilon {privacy.epsilon:g}", work=sum(self.cases.values()), rounds=1)
