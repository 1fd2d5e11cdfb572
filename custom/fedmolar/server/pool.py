"""Sites that are too small for figures of their own report as one, through secure sums."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydantic import BaseModel

from fedmolar.errors import InputError
from fedmolar.privacy.fixed_point import WHOLE_NUMBERS
from fedmolar.privacy.masks import MaskedSum
from fedmolar.protocol.protection import LEAST_ROSTER
from fedmolar.protocol.tasks import AcceptRoster, CheckSize, OfferKey, SumCounts, SumFigures
from fedmolar.server.roster import Roster
from fedmolar_analysis.files import read_json, write_json

_POOL_FILE = "pool.json"


class Pool(BaseModel):
    """The `sites` that report as one. It `has_figures` if, together, they have `min_cases` of each class to test."""

    sites: list[str] = []
    min_cases: int = 0
    has_figures: bool = False

    @classmethod
    def of(cls, roster: Roster) -> Pool:
        """Return the pool of the study of `roster`, which may have no sites."""
        file = roster.run.work / _POOL_FILE
        return cls.model_validate(read_json(file) if file.exists() else {})

    @property
    def name(self) -> str:
        """In tables. No real site's name has a space."""
        return f"{len(self.sites)} sites together"


def agree_on_keys(roster: Roster) -> None:
    """Have the training sites of `roster` make fresh keys for secure sums, which last for this job."""
    offers = {site: answer.reply.offer for site, answer in roster.ask_all(OfferKey(), roster.plan.roster).items()}
    roster.ask_all(AcceptRoster(offers=offers), roster.plan.sites)


def form_pool(roster: Roster) -> None:
    """Decide which sites of a new study's `roster` report as one. None of them may have sent a figure before."""
    plan, split = roster.plan, roster.plan.settings.split
    # Masks cancel only if the same sites answer for every model.
    steady = not (roster.quorum or split.leave_site_out or plan.local_site) and len(plan.roster) >= LEAST_ROSTER
    if roster.progress.info.sites or plan.bounded or not (steady and split.holds_out):
        return
    sizes = {site: one.reply.size for site, one in roster.ask_all(CheckSize(), plan.roster).items() if one.reply.size}
    if not (small := sum(size.too_small for size in sizes.values())) or len(sizes) < LEAST_ROSTER:
        return
    neediest = sorted(sizes, key=lambda site: (not sizes[site].too_small, sizes[site].held_out))
    sites = sorted(neediest[: max(small, LEAST_ROSTER)])
    least = max(2, *(sizes[site].min_cases for site in sites))
    rarest = _total(roster, SumCounts(sites=sites)).reshape(-1, 2).min(axis=1)
    pool = Pool(sites=sites, min_cases=least, has_figures=rarest.max() >= least)
    write_json(roster.run.work / _POOL_FILE, pool.model_dump())
    if pool.has_figures:
        roster.progress.caution(
            f"Some sites are too small for figures of their own, so {', '.join(sites)} report as one, named "
            f"{pool.name}, through secure sums. Its AUC compares cases within each site, and its interval errs wide."
        )


def refuse_without_result(roster: Roster) -> None:
    """Raise InputError if the sites of `roster`, which have described themselves, would withhold every test figure."""
    tested = any(count["split"] == "test" for site in roster.progress.info.sites.values() for count in site.counts)
    if roster.plan.settings.split.holds_out and not (tested or roster.plan.bounded or Pool.of(roster).has_figures):
        raise InputError(
            "This study can give no result: the sites have too few test cases of a class to report on (min_cases). "
            "Start a new one with more sites or cases, or a larger test set, as by --set split.folds=3."
        )


def pooled_summaries(roster: Roster, pool: Pool) -> dict[str, dict[str, Any]]:
    """Return the entry that the `pool` among the sites of `roster` has in shared.json, if it has one."""
    if not pool.has_figures:
        return {}
    from fedmolar_analysis.evidence.together import layout_of, summaries_of  # The server otherwise needs no pandas.

    layout = layout_of([one.columns for one in roster.plan.trainings([pool.name])], roster.progress.info.task)
    summaries = summaries_of(_total(roster, SumFigures(sites=pool.sites)), layout, pool.min_cases)
    return {pool.name: {"level": "summaries", "summaries": summaries}}


def _total(roster: Roster, request: SumCounts | SumFigures) -> np.ndarray:
    if not roster.plan.secure:
        agree_on_keys(roster)
    sent = [answer.reply.masked for answer in roster.ask_all(request, request.sites).values()]
    total = MaskedSum(sum(len(piece[0]) for piece in sent[0].values()) - 1, WHOLE_NUMBERS)
    for pieces in sent:
        total.add({name: np.array(piece, np.uint64) for name, piece in pieces.items()})
    return total.reveal()
