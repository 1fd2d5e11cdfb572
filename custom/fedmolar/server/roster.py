"""The sites of a running study, and how the server asks one or several of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from fedmolar.data.images.appearance import Appearance
from fedmolar.errors import RunFailed
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.envelopes import Answer, Envelope, Federation, SiteFailure, unpack_answers
from fedmolar.protocol.messages import Description
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.protocol.tasks import ReplyT, Request
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.runs.records import Records
from fedmolar_analysis.roles import POOLED

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")


@dataclass
class Roster:
    """A running study. Its first five fields are the arguments of `conduct_study`, and the handshake fills two more."""

    plan: StudyPlan
    run: RunFolder
    federation: Federation
    progress: Progress
    files: Mapping[str, Path]
    sites: dict[str, Description] = field(default_factory=dict)
    appearances: dict[str, dict[int, Appearance]] = field(default_factory=dict)  # By site and fold.
    finished: list[str] = field(default_factory=list)  # The keys of the models that have their result.
    _first_failure: BaseException | None = None

    @property
    def records(self) -> Records:
        """The server's checkpoints and results."""
        return Records(self.run)

    @property
    def quorum(self) -> int | None:
        """How many sites must answer; None if all must."""
        return self.plan.settings.federation.quorum

    @property
    def trainers(self) -> list[str]:
        """The sites that have training cases."""
        return [site for site, description in self.sites.items() if description.training_cases]

    def require_quorum(self, ready: Sequence[str]) -> None:
        """End the study if the `ready` sites are too few."""
        if len(ready) < (self.quorum or 1):
            raise RunFailed(f"Too few sites are ready: {', '.join(ready) or 'none'}.")

    def report(self, failure: SiteFailure, consequence: str) -> str:
        """Record a `failure` and its `consequence` for the report, and return the cause as it was recorded.

        A report can be sent to anyone, and a simulated site's own error may name a file, so that is only shown.
        """
        hidden = self.progress.info.simulated and failure.status == "missing"
        cause = "failed." if hidden else failure.cause
        self.progress.warn(f"{failure.who} {cause} {consequence}", f"It {failure.cause}" if hidden else "")
        return cause

    def training_cases(self, training: Training) -> dict[str, int]:
        """Return the sites that train `training`, each with its cases before upsampling, or 1 if it withholds that."""
        sites = self.plan.training_sites(training.variant, self.trainers)
        told = {site: self.sites[site].training_cases[training.fold] for site in sites}
        cases = {site: 1 if count is None else count for site, count in told.items()}
        if training.home == POOLED:
            return {POOLED: sum(cases.values())}
        return {site: count for site, count in cases.items() if count and training.home in (None, site)}

    def noises(self, sites: Iterable[str]) -> float:
        """Return how many times over a noisy sum of these `sites` holds the variance that it needs."""
        return sum(1 / self.plan.noise_sharers(site, self.sites[site].shares_noise) for site in sites)

    def shares_models(self, site: str) -> bool:
        """Return whether a model that `site` trains alone may leave it."""
        return site == POOLED or self.sites[site].shares_models

    def ask(
        self, request: Request[ReplyT], sites: Sequence[str], arrays: Arrays | None = None
    ) -> dict[str, Answer[ReplyT]]:
        """Send `request` and `arrays` to one of `groups`. Return the answers of its `sites`, or raise SiteFailure."""
        packet = Envelope(request, sites, arrays or {}, list(self.finished)).pack()
        return unpack_answers(self.federation.exchange(request.task, sites, packet), request, sites)

    def ask_each(
        self, request: Request[ReplyT], sites: Sequence[str], arrays: Arrays | None = None, tolerant: bool = False
    ) -> dict[str, Answer[ReplyT] | SiteFailure]:
        """As `ask`, to any `sites` at once. With a quorum, or if `tolerant`, a failure stands in for an answer."""

        def ask(group: list[str]) -> Mapping[str, Answer[ReplyT] | SiteFailure]:
            outcome = self.attempt(self.ask, request, group, arrays, tolerant=tolerant)
            return dict.fromkeys(group, outcome) if isinstance(outcome, SiteFailure) else outcome

        return {site: one for answers in self.at_once(ask, self.groups(sites)) for site, one in answers.items()}

    def ask_all(
        self,
        request: Request[ReplyT],
        sites: Sequence[str],
        consequence: str = "",
        arrays: Arrays | None = None,
        tolerant: bool = False,
    ) -> dict[str, Answer[ReplyT]]:
        """As `ask_each`, but a site that fails is left out, with a warning that ends in `consequence`."""
        outcomes = self.ask_each(request, sites, arrays, tolerant)
        for outcome in outcomes.values():
            if isinstance(outcome, SiteFailure):
                self.report(outcome, consequence)
        return {site: outcome for site, outcome in outcomes.items() if isinstance(outcome, Answer)}

    def groups(self, sites: Sequence[str], spread: bool = False) -> list[list[str]]:
        """Group `sites` that one process can answer for, so that weights travel once; `spread` over all processes.

        With a quorum each is asked alone, since one site's fault must not cost the others' answers.
        """
        if not self.plan.workers or self.quorum:
            return [[site] for site in sites]
        count = min(len(self.plan.workers) if spread else 1, len(sites))
        return [list(sites[first::count]) for first in range(count)]

    def attempt(self, call: Callable[..., _Outcome], *arguments: Any, tolerant: bool = False) -> _Outcome | SiteFailure:
        """Return what `call` makes of its `arguments` or, with a quorum or if `tolerant`, the SiteFailure it raises."""
        try:
            return call(*arguments)
        except SiteFailure as failure:
            if not (self.quorum or tolerant):
                raise
            return failure

    def tolerate(self, consequence: str, call: Callable[..., None], *arguments: Any) -> None:
        """As `attempt`, but the failure becomes a warning that ends in `consequence`."""
        if failure := self.attempt(call, *arguments):
            self.report(failure, consequence)

    def at_once(self, call: Callable[[_Item], _Outcome], items: Sequence[_Item], threads: int = 0) -> list[_Outcome]:
        """Map `call` over `items`, in so many `threads` or one for each. An error stops the whole study at once."""

        def guarded(item: _Item) -> _Outcome:
            try:
                return call(item)
            except BaseException as error:
                self._first_failure = self._first_failure or error
                self.federation.stop()
                raise

        if len(items) == 1:  # In this thread, where Ctrl-C can stop it.
            return [guarded(items[0])]
        with ThreadPoolExecutor(threads or len(items) or 1) as pool:
            try:
                return list(pool.map(guarded, items))
            except BaseException as error:
                raise self._first_failure or error from None
