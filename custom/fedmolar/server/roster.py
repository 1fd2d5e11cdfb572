"""The sites of a running study, and how the server asks several of them at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.messages import Answer, Description, Federation, Request, SiteFailure, Task
from fedmolar.protocol.plan import Study, Training
from fedmolar.server.progress import Progress
from fedmolar_analysis.roles import POOLED

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass
class Roster:
    study: Study
    federation: Federation
    progress: Progress
    sites: dict[str, Description] = field(default_factory=dict)
    finished: list[str] = field(default_factory=list)
    first_failure: BaseException | None = None

    @property
    def quorum(self) -> int | None:
        return self.study.settings.federation.quorum

    @property
    def trainers(self) -> list[str]:
        return [site for site, description in self.sites.items() if description.training_cases]

    def training_cases(self, training: Training) -> dict[str, int]:
        """The sites that train this model, each with its cases before upsampling."""
        sites = self.study.training_sites(training.variant, self.trainers)
        cases = {site: self.sites[site].training_cases[training.fold] for site in sites}
        if training.home == POOLED:
            return {POOLED: sum(cases.values())}
        return {site: count for site, count in cases.items() if count and training.home in (None, site)}

    def ask(self, task: Task, sites: Sequence[str], arrays: Arrays | None = None, **request: Any) -> Answer:
        return self.federation.ask(task, Request(sites=list(sites), finished=list(self.finished), **request), arrays)

    def groups(self, sites: Sequence[str]) -> list[list[str]]:
        """Sites that one process can answer for, so that a model is sent to them once.

        With a quorum each is asked alone, since one site's fault must not cost the others' answers.
        """
        return [list(sites)] if self.study.workers and sites and self.quorum is None else [[site] for site in sites]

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
