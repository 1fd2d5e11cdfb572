"""A site's tasks for models that are a head on a frozen encoder: giving sums, fitting its own head, and scoring."""

from __future__ import annotations

import time

import numpy as np

from fedmolar.data.splits import TRAIN, VALIDATION
from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.privacy.fixed_point import CASE_SUMS
from fedmolar.protocol.messages import MODEL, SUMS, ComputeCost
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import FitOwnHead, HeadReply, Question, Score, ScoreReply, SumOverCases, SumsReply
from fedmolar.site.consent import check_exact_arms
from fedmolar.site.context import SiteContext
from fedmolar.site.faults import SiteFault
from fedmolar.site.features import FeatureStore
from fedmolar.site.head_sums import SiteSums
from fedmolar.site.noisy_sums import noisy_sum
from fedmolar.site.rounds import ProtectedRound
from fedmolar.site.scoring import keep_own_record, score_cases
from fedmolar.site.sharing import Outgoing
from fedmolar.site.state import SiteState
from fedmolar.strategies import is_exact, strategy_class
from fedmolar.training.head import Scaling, fit_head, head_vector, head_weights, logits_of
from fedmolar_analysis.roles import POOLED


class HeadTasks:
    def __init__(self, context: SiteContext) -> None:
        self._context, self.features = context, FeatureStore(context)
        self._running: dict[tuple[str, Training, str], SiteSums] = {}

    def sum_over_cases(self, request: SumOverCases, site: str, arrays: Arrays) -> Outgoing:
        started = time.perf_counter()
        if not all(is_exact(training.arm) for training in request.trainings):
            raise SiteFault("it gives sums only for the exact arms.")
        check_exact_arms(self._context, site)
        asked = {str(place): question for place, question in enumerate(request.questions) if site in question.sites}
        sums: Arrays = {}
        for place, question in asked.items():
            sums |= prefixed(place, self._answer(question, site, under(place, arrays)))
        current = set(request.trainings)
        self._running = {key: kept for key, kept in self._running.items() if key[1] in current}
        plan, reply = self._context.plan, SumsReply(seconds=time.perf_counter() - started)
        return Outgoing(reply, update=sums, masked=plan.secure, noisy=all(map(plan.is_noisy, request.trainings)))

    def fit_own_head(self, request: FitOwnHead, site: str, arrays: Arrays) -> Outgoing:
        started, context, training = time.perf_counter(), self._context, request.training
        if not strategy_class(training.arm).personalised or (request.penalty is None) != bool(training.home):
            raise SiteFault("it fits no such head of its own in this arm.")
        sums = self._sums(site, training, request.encoder)
        if request.penalty is None:
            fitted = fit_head(sums, context.settings(training.variant).strategy.penalties, {}, context.tick)
            head, scaling, penalty = fitted.head, fitted.scaling, fitted.penalty
        else:
            scaling, penalty = _scaling(arrays), request.penalty
            head = sums.own_head(arrays["head"], scaling, penalty)
        weights = head_weights(head, scaling.center)
        self._state(site, training).save_own_model(weights)
        reply = HeadReply(cost=_cost_since(started), penalty=penalty)
        keep_own_record(context, site, request, reply)
        return Outgoing(reply, own_model=prefixed(MODEL, weights))

    def score(self, request: Score, site: str, arrays: Arrays) -> Outgoing:
        started, context, training = time.perf_counter(), self._context, request.training
        weights = under(MODEL, arrays) if request.weights == "sent" else self._state(site, training).load_own_model()
        features = self.features.read(site, training.variant, request.encoder)

        def logits(*splits: str) -> np.ndarray:
            rows = context.rows(site, training, *splits)[site]
            return logits_of(features[rows], head_vector(weights)).astype(np.float32)

        scores = score_cases(context, site, request, weights, logits)
        reply = ScoreReply(cost=_cost_since(started), scores=scores)
        keep_own_record(context, site, request, reply)
        return Outgoing(reply)

    def _answer(self, question: Question, site: str, arrays: Arrays) -> Arrays:
        context = self._context
        noisy = context.plan.is_noisy(question.training)
        if noisy != (question.wanted == "noisy"):
            raise SiteFault(f"it gives {'only' if noisy else 'no'} noisy sums for this model.")
        give = self._noisy_sums if noisy else self._exact_sums
        if not context.plan.secure:
            return {SUMS: give(question, site, arrays)}
        round = ProtectedRound(context, site, question.training, question.step, (question, arrays), counted_by_job=True)
        return round.masked(give(question, site, arrays), CASE_SUMS)

    def _noisy_sums(self, question: Question, site: str, arrays: Arrays) -> np.ndarray:
        features = self.features.read(site, question.training.variant, question.encoder)
        return noisy_sum(self._context, site, question, arrays, features)

    def _exact_sums(self, question: Question, site: str, arrays: Arrays) -> np.ndarray:
        key = (site, question.training, question.encoder)
        if key not in self._running:
            self._running[key] = self._sums(*key)
        sums = self._running[key]
        if question.wanted == "moments":
            return sums.moments()
        give = sums.training_sums if question.wanted == "training" else sums.validation_sums
        return give(arrays["head"], _scaling(arrays) if sums.deviation_penalty else None, question.penalty)

    def _sums(self, site: str, training: Training, encoder: str) -> SiteSums:
        """The site's cases. The pooled site has those of all training sites, one after another."""
        context = self._context
        features, labels, splits = [], [], []
        for name in context.rows(site, training):
            features.append(self.features.read(name, training.variant, encoder))
            labels.append(context.data(name).labels)
            splits.append(self._usable_splits(name, training, stays_here=training.home not in (None, POOLED)))
        split, deviates = np.concatenate(splits), is_exact(training.arm) and strategy_class(training.arm).personalised
        return SiteSums(
            features[0] if len(features) == 1 else np.concatenate(features),
            np.concatenate(labels),
            np.flatnonzero(split == TRAIN),
            np.flatnonzero(split == VALIDATION),
            context.settings(training.variant).strategy.deviation_penalty if deviates else None,
        )

    def _usable_splits(self, site: str, training: Training, stays_here: bool) -> np.ndarray:
        """The site's splits, less validation cases so few that their loss may not leave.

        The pooled site leaves them out as well, so that `centralized` chooses its penalty on the same cases as `exact`.
        """
        context = self._context
        splits = context.splits(site, training)
        rarer_class = np.bincount(context.data(site).labels[splits == VALIDATION], minlength=2).min()
        if stays_here or rarer_class >= context.gate.min_cases:
            return splits
        return np.where(splits == VALIDATION, "", splits)

    def _state(self, site: str, training: Training) -> SiteState:
        return SiteState.load(self._context.state_folder / training.key, site, round=None)


def _cost_since(started: float) -> ComputeCost:
    return ComputeCost(seconds=time.perf_counter() - started)


def _scaling(arrays: Arrays) -> Scaling:
    return Scaling(int(arrays["cases"]), arrays["center"], arrays["scale"])
