"""The start of a study: each site describes itself, and the server checks that they fit together."""

from __future__ import annotations

from collections.abc import Mapping

from fedmolar.data.fingerprint import study_hash
from fedmolar.errors import InputError, RunFailed
from fedmolar.protocol.federation import SiteFailure
from fedmolar.protocol.messages import Description
from fedmolar.protocol.overlap import check_overlap
from fedmolar.protocol.tasks import Describe, DescribeReply, Propose
from fedmolar.reporting.privacy import privacy_cautions, privacy_notes
from fedmolar.runs.folder import RunFolder, SiteInfo
from fedmolar.runs.progress import Progress
from fedmolar.runs.records import Records
from fedmolar.server.initial import discard_damaged, initial_model
from fedmolar.server.roster import Roster
from fedmolar.server.secure_sums import agree_on_keys

PHANTOM_NOTICE = "The data are phantoms: synthetic images, which say nothing about patients."


def meet_sites(roster: Roster, run: RunFolder) -> None:
    plan, progress = roster.plan, roster.progress
    if plan.secure:
        agree_on_keys(roster)
    propose_study(roster)
    done = [] if progress.info.simulated else Records(run).results()
    scored = {site: [result.training for result in done if site in result.scored_at] for site in plan.sites}
    answers = roster.ask_all(Describe(scored=scored), plan.sites, "The study goes on without it.")
    replies = {site: answer.reply for site, answer in answers.items()}
    sites = roster.sites = {site: reply.description for site, reply in replies.items()}
    roster.appearances = {site: reply.appearance for site, reply in replies.items() if reply.appearance}
    if len(roster.trainers) < (roster.quorum or 1):
        raise RunFailed(f"Too few sites are ready to train: {', '.join(roster.trainers) or 'none'}.")
    if len(roster.trainers) < len(sites):
        plan.check_for_untrained_sites()
    record_sites(roster, run, replies)
    _agree_on_recipe(roster, sites)
    _check_initial_weights(roster, run)
    _explain_protection(progress)
    if progress.info.phantoms:
        progress.say(PHANTOM_NOTICE)


def propose_study(roster: Roster) -> None:
    """Hear every site out, so that each has seen the study, and the coordinator learns all refusals at once.

    With a quorum the study may go on without some, and a site's refusal comes when it is asked to describe itself.
    """
    if roster.progress.info.simulated or roster.quorum:
        return

    def refusal(site: str) -> str | None:
        try:
            roster.ask(Propose(), [site])
        except SiteFailure as failure:
            return failure.cause
        return None

    causes = dict(zip(roster.plan.sites, roster.at_once(refusal, roster.plan.sites), strict=True))
    alike = {cause: [site for site in causes if causes[site] == cause] for cause in causes.values() if cause}
    if alike:
        raise RunFailed(" ".join(str(SiteFailure(sites, cause)) for cause, sites in alike.items()))


def record_sites(roster: Roster, run: RunFolder, replies: Mapping[str, DescribeReply]) -> None:
    plan, sites = roster.plan, roster.sites
    with roster.progress.updating() as info:
        for site, description in sites.items():
            known = info.sites[site] = _unchanged(site, info.sites.get(site), description)
            known.counts = [count.model_dump() for count in replies[site].counts]
        info.classes = next(iter(sites.values())).classes
        info.phantoms = any(description.phantoms for description in sites.values())
        # `run` has hashed the whole snapshot already, also the data of a site that does not answer.
        if not (plan.folder and info.data_hash):
            info.data_hash = study_hash({site: known.data_hash for site, known in info.sites.items()})
    Records(run).write_cases({site: reply.cases for site, reply in replies.items() if reply.cases})


def _explain_protection(progress: Progress) -> None:
    for caution in privacy_cautions(progress.info):
        progress.caution(caution)
    for note in privacy_notes(progress.info):
        progress.say(note)
        with progress.updating() as info:
            info.notes = list(dict.fromkeys([*info.notes, note]))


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


def _agree_on_recipe(roster: Roster, sites: Mapping[str, Description]) -> None:
    recipes = {description.crop_recipe for description in sites.values()}
    with roster.progress.updating() as info:
        info.crop_recipe = next(iter(recipes)) if len(recipes) == 1 else None
    if len(recipes) > 1:
        each = ", ".join(f"{site}: {about.crop_recipe or 'not known'}" for site, about in sites.items())
        roster.progress.warn(
            f"The sites' crop recipes differ ({each}), so a model may learn the framing, and its file names no recipe."
        )


def _check_initial_weights(roster: Roster, run: RunFolder) -> None:
    discard_damaged(run)
    for settings in roster.plan.variants.values():
        origin = initial_model(run, settings.model, settings.seeds[0]).origin
        if origin and (caution := check_overlap(origin, settings, roster.sites)):
            roster.progress.caution(caution)
        if origin and settings.privacy.epsilon:
            roster.progress.caution("The encoder is a fedmolar model. No epsilon covers the patients who trained it.")
