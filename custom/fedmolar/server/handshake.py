"""The start of a study: each site describes itself, and the server checks that they fit together."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping

from fedmolar.data.fingerprint import digest
from fedmolar.errors import InputError, RunFailed
from fedmolar.inference.suitability import refuse_other_recipes, refuse_other_views, validation_cautions
from fedmolar.protocol.envelopes import AWAITS_APPROVAL, SiteFailure
from fedmolar.protocol.messages import Description
from fedmolar.protocol.overlap import check_overlap
from fedmolar.protocol.plan import refuse_arms_that_need_every_site
from fedmolar.protocol.tasks import Describe, DescribeReply, Propose
from fedmolar.reporting.cautions import REVIEWED
from fedmolar.reporting.privacy import privacy_cautions, privacy_notes
from fedmolar.runs.folder import SiteInfo
from fedmolar.runs.model_files import refuse_training_images
from fedmolar.server.initial import initial_model, write_initial_models
from fedmolar.server.pool import agree_on_keys, form_pool, refuse_without_result
from fedmolar.server.roster import Roster
from fedmolar.settings.schema import WIDE

_LONGEST_PAUSE = 15  # Seconds between two questions to a site that has not approved.
PHANTOM_NOTICE = "The data are phantoms: synthetic images, which say nothing about patients."


def meet_sites(roster: Roster) -> None:
    """Fill `roster` and `run.json` with what the sites say of themselves, or raise if the study cannot begin."""
    plan, progress = roster.plan, roster.progress
    if plan.secure:
        agree_on_keys(roster)
        progress.say(f"{len(plan.roster)} sites have agreed on keys for secure sums.")
    if not progress.info.simulated:
        _await_approvals(roster)
        form_pool(roster)
    done = [] if progress.info.simulated else roster.records.results()
    scored = {site: [result.training for result in done if site in result.scored_at] for site in plan.sites}
    answers = roster.ask_all(Describe(scored=scored), plan.sites, "The study goes on without it.")
    replies = {site: answer.reply for site, answer in answers.items()}
    roster.sites = {site: reply.description for site, reply in replies.items()}
    roster.appearances = {site: reply.appearance for site, reply in replies.items() if reply.appearance}
    roster.require_quorum(list(roster.sites) if plan.models else roster.trainers)
    _agree_on_view(roster)
    _record_sites(roster, replies)
    if not progress.info.simulated:
        refuse_without_result(roster)
    if not plan.models:
        _check_training(roster)
    elif not plan.folder:  # `validate` has checked data on its own machine, and has compared the images themselves.
        _check_finished_models(roster)
    for caution in privacy_cautions(progress.info):
        progress.caution(caution)
    for note in privacy_notes(progress.info):
        progress.say(note)
        with progress.updating() as info:
            info.notes = list(dict.fromkeys([*info.notes, note]))
    if progress.info.phantoms:
        progress.say(PHANTOM_NOTICE)


def _await_approvals(roster: Roster) -> None:
    """Hear every site out, so that each has seen the study, and the coordinator learns all refusals at once."""
    plan, started, shown = roster.plan, time.monotonic(), ""
    while True:
        outcomes = roster.ask_each(Propose(), plan.sites, tolerant=True)
        refusals = {site: one.cause for site, one in outcomes.items() if isinstance(one, SiteFailure)}
        waiting = {site: cause for site, cause in refusals.items() if AWAITS_APPROVAL in cause}
        waited = time.monotonic() - started
        # With a quorum the study may go on without some, whose refusal comes when they are to describe themselves.
        ending = {} if roster.quorum else refusals
        if not waiting or ending.keys() - waiting.keys() or waited >= plan.approval_seconds:
            break
        # Sites that were asked the same give the same code, so there is one hint unless something is wrong.
        hints = " or ".join(dict.fromkeys(re.findall("`.*?`", " ".join(waiting.values()))))
        if (news := f"Waiting for {', '.join(waiting)} to approve, with {hints}.") != shown:
            roster.progress.say(shown := news)
        time.sleep(min(1 + waited / 60, _LONGEST_PAUSE))
    if ending:
        alike = {cause: [site for site in ending if ending[site] == cause] for cause in ending.values()}
        raise RunFailed(" ".join(str(SiteFailure(sites, cause)) for cause, sites in alike.items()))
    if shown:
        roster.progress.say("The study is approved.")


def _agree_on_view(roster: Roster) -> None:
    """A site takes the view that the study asks for only if it has it, and one model cannot learn from two."""
    first, *others = {about.view for about in roster.sites.values()}
    if others:
        each = ", ".join(f"{site}: {about.view}" for site, about in roster.sites.items())
        raise InputError(
            f"The sites' images show different views ({each}). Have all cut theirs with `fedmolar crop` or, to train "
            f"on what every manifest has, add --set view.name={WIDE}."
        )
    refuse_other_views(roster.plan.models, first)
    roster.plan = roster.plan.in_view(first)


def _record_sites(roster: Roster, replies: Mapping[str, DescribeReply]) -> None:
    recipes = {about.crop_recipe for about in roster.sites.values()}
    with roster.progress.updating() as info:
        for site, reply in replies.items():
            known = info.sites[site] = _unchanged(site, info.sites.get(site), reply.description)
            known.counts = [count.model_dump() for count in reply.counts]
        info.classes, info.models = next(iter(roster.sites.values())).classes, list(roster.plan.models)
        info.phantoms = all(about.phantoms for about in roster.sites.values())
        info.crop_recipe, info.view = recipes.pop() if len(recipes) == 1 else None, roster.plan.view
        # `run` has hashed the whole snapshot already, also the data of a site that does not answer.
        if not (roster.plan.folder and info.data_hash):
            info.data_hash = digest({site: known.data_hash for site, known in info.sites.items()})
    roster.records.write_cases({site: reply.cases for site, reply in replies.items() if reply.cases})
    if any(about.reviewed for about in roster.sites.values()):
        roster.progress.caution(REVIEWED)
    if not info.phantoms and (drawn := [site for site, about in roster.sites.items() if about.phantoms]):
        roster.progress.caution(f"The data of {', '.join(drawn)} are phantoms, and those of the other sites are not.")


def _unchanged(site: str, known: SiteInfo | None, description: Description) -> SiteInfo:
    """A resumed study must meet each site as it left it, or models would be scored on cases they were trained on."""
    now = SiteInfo.of(description)
    if known and known.data_hash != now.data_hash:
        raise InputError(f"The data of site {site} have changed since this study began. Start a new one.")
    if known and (known.sharing, known.trains) != (now.sharing, now.trains):
        raise InputError(
            f"Site {site} has changed its `sharing` or `test_only` since this study began. Start a new one."
        )
    return known or now


def _check_training(roster: Roster) -> None:
    progress, sites = roster.progress, roster.sites
    if len({about.crop_recipe for about in sites.values()}) > 1:
        each = ", ".join(f"{site}: {about.crop_recipe or 'not known'}" for site, about in sites.items())
        progress.warn(
            f"The sites' crop recipes differ ({each}), so a model may learn the framing, and its file names no recipe."
        )
    pins = write_initial_models(roster.plan, roster.run, progress.info.initial_weights)
    with progress.updating() as info:
        info.initial_weights = pins
    for settings in roster.plan.variants.values():
        if len(roster.trainers) < len(sites):
            refuse_arms_that_need_every_site(settings.arms)
        origin = initial_model(roster.run, settings.model, settings.seeds[0]).origin
        if origin and (caution := check_overlap(origin, settings, sites)):
            progress.caution(caution)
        if origin and settings.privacy.epsilon:
            progress.caution("The encoder is a fedmolar model. No epsilon covers the patients who trained it.")


def _check_finished_models(roster: Roster) -> None:
    models, sites = roster.plan.models, roster.sites
    for site, about in sites.items():
        refuse_other_recipes(models, [about.crop_recipe], f"the images of site {site}")
    hashes = {site: about.data_hash for site, about in sites.items()}
    if not roster.plan.allow_training_images:
        refuse_training_images(models, hashes)
    for caution in validation_cautions(models, hashes, {about.crop_recipe for about in sites.values()}):
        roster.progress.caution(caution)
