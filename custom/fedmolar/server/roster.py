"""The sites of a running study, and how the server asks one or several of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from fedmolar.data.images.appearance import Appearance
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.envelopes import Answer, Envelope, unpack_answers
from fedmolar.protocol.federation import Federation, SiteFailure
from fedmolar.protocol.messages import Description
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.protocol.tasks import ReplyT, Request
from fedmolar.runs.progress import Progress
from fedmolar_analysis.roles import POOLED

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass
class Roster:
    plan: StudyPlan
    federation: Federation
    progress: Progress
    sites: dict[str, Description] = field(default_factory=dict)
    appearances: dict[str, dict[int, Appearance]] = field(default_factory=dict)  # By site and fold.
    finished: list[str] = field(default_factory=list)
    first_failure: BaseException | None = None

    @property
    def quorum(self) -> int | None:
        return self.plan.settings.federation.quorum

    @property
    def trainers(self) -> list[str]:
        return [site for site, description in self.sites.items() if description.training_cases]

    def training_cases(self, training: Training) -> dict[str, int]:
        """The sites that train this model, each with its cases before upsampling, or 1 if it withholds that."""
        sites = self.plan.training_sites(training.variant, self.trainers)
        told = {site: self.sites[site].training_cases[training.fold] for site in sites}
        cases = {site: 1 if count is None else count for site, count in told.items()}
        if training.home == POOLED:
            return {POOLED: sum(cases.values())}
        return {site: count for site, count in cases.items() if count and training.home in (None, site)}

    def shares_models(self, site: str) -> bool:
        return site == POOLED or self.sites[site].shares_models

    def ask(
        self, request: Request[ReplyT], sites: Sequence[str], arrays: Arrays | None = None
    ) -> dict[str, Answer[ReplyT]]:
        """One task to one site, or to one of `groups`. Raises SiteFailure."""
        packet = Envelope(request, sites, arrays or {}, list(self.finished)).pack()
        return unpack_answers(self.federation.exchange(request.task, sites, packet), request, sites)

    def ask_all(
        self, request: Request[ReplyT], sites: Sequence[str], consequence: str, arrays: Arrays | None = None
    ) -> dict[str, Answer[ReplyT]]:
        """The same task to all these sites at once. With a quorum, those that fail are missing from the answers."""

        answers = {}
        for site, outcome in self.ask_each(request, sites, arrays).items():
            if isinstance(outcome, SiteFailure):
                self.progress.warn(f"{outcome} {consequence}")
            else:
                answers[site] = outcome
        return answers

    def ask_each(
        self, request: Request[ReplyT], sites: Sequence[str], arrays: Arrays | None = None
    ) -> dict[str, Answer[ReplyT] | SiteFailure]:
        """As `ask_all`, but with a quorum a site's failure stands in place of its answer."""

        def ask(group: list[str]) -> Mapping[str, Answer[ReplyT] | SiteFailure]:
            try:
                return self.ask(request, group, arrays)
            except SiteFailure as failure:
                if self.quorum is None:
                    raise
                return dict.fromkeys(group, failure)

        return {site: one for answers in self.at_once(ask, self.groups(sites)) for site, one in answers.items()}

    def groups(self, sites: Sequence[str], spread: bool = False) -> list[list[str]]:
        """Sites that one process can answer for, so that a model is sent to them once; `spread` over all processes.

        With a quorum each is asked alone, since one site's fault must not cost the others' answers.
        """
        if not self.plan.workers or self.quorum is not None:
            return [[site] for site in sites]
        count = min(len(self.plan.workers) if spread else 1, len(sites))
        return [list(sites[first::count]) for first in range(count)]

    def tolerating(self, call: Callable[[], Outcome], consequence: str) -> Outcome | None:
        """With a quorum set, a site's failure becomes a warning that ends in `consequence`."""
        try:
            return call()
        except SiteFailure as failure:
            if self.quorum is None:
                raise
            self.progress.warn(f"{failure} {consequence}")
            return None

    def at_once(self, call: Callable[[Item], Outcome], items: Sequence[Item], threads: int = 0) -> list[Outcome]:
        """Outcomes in the order of `items`, whatever order they come in. An error stops the whole study at once."""

        def guarded(item: Item) -> Outcome:
            try:
                return call(item)
            except BaseException as error:
                self.first_failure = self.first_failure or error
                self.federation.stop()
                raise

        with ThreadPoolExecutor(threads or len(items) or 1) as pool:
            try:
                return list(pool.map(guarded, items))
            except BaseException as error:
                raise self.first_failure or error from None
