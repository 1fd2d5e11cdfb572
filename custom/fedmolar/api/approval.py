"""`fedmolar site --approve`: what a study asks in plain words, and the decision on it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from fedmolar.errors import InputError
from fedmolar.privacy.accounting import epsilon_of
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.learners import learner_of
from fedmolar.protocol.plan import FinishedModel, StudyPlan
from fedmolar.reporting.privacy import rounded_up
from fedmolar.settings.loading import differing_keys, flattened, load_settings
from fedmolar.site.approvals import Approvals, Proposal
from fedmolar.site.consent import MOST_EPSILON, check_budget, is_unbounded, unpaid
from fedmolar.site.context import SiteContext
from fedmolar.site.ledger import Ledger
from fedmolar.site.policy import SITE_FILE, read_policy
from fedmolar_analysis.render.wording import count

_COMPARE = (
    "Before you approve, ask each of the other hospitals, not through the coordinator, which code it sees, and which "
    "name it sees after `This site`. Equal codes mean the same settings, sites and keys, and every name must be one "
    "hospital's own."
)
_UNACCOUNTED = "This study is unbounded: it sends answers without noise, so no epsilon limits what they reveal."
_PAST_THE_LIMIT = f"This study is unbounded: it takes your total epsilon past {MOST_EPSILON}, where noise hides little."
_WHAT_CAN_BE_LEARNED = (
    "Assume that all of what follows can be learned, even if everyone keeps to the protocol.",
    "The coordinator, given an image, can tell from your updates or sums whether it trained here, and its label.",
    "From the updates of a whole network, the coordinator may be able to rebuild parts of training images.",
    "From exact results, the coordinator can tell whether a known image was tested here, and its label.",
    "The other hospitals receive the models in training, and can tell nearly as well who trained them.",
    "Anybody who gets a model file can guess, better than by chance, whether a known image trained it.",
    "Secure sums hide which hospital a patient belongs to. They do not hide the patient.",
    "Image files, their names and patient ids are not sent. All that is sent is recorded in your sent.jsonl.",
    "Nothing can be called back: --withdraw stops only what has not left yet.",
)


def decide_on_study(kit: Path, code: str, approve: bool, unbounded: bool = False) -> Iterator[str]:
    """Approve a study at a site, or withdraw that.

    Args:
        kit: The site's.
        code: The study's, as the site lists it.
        approve: False withdraws.
        unbounded: Whether the site's people accept an unbounded study.

    Yields:
        Lines to print. Nothing is decided until the last has been taken.
    """
    approvals = Approvals(Path(read_policy(kit / SITE_FILE).folder))
    proposal = approvals.find(code)
    if approve:
        context = open_site(kit, proposal.site, proposal.plan)
        yield from _in_words(code, proposal, context)
        if is_unbounded(context) and not unbounded:
            raise InputError("The study is unbounded, and is not approved. To accept the above, add --unbounded.")
        try:
            check_budget(context)
        except SendableError as refusal:
            raise InputError(f"The site cannot approve this study: {refusal}") from None
    approvals.decide(code, approve, unbounded)
    yield f"Study {code} is {'approved' if approve else 'not approved'}."


def open_site(kit: Path, name: str, plan: StudyPlan) -> SiteContext:
    """Return what the site of `kit` and `name` would have in a job of `plan`, or raise InputError."""
    try:
        return SiteContext.open(name, plan, kit, "check", simulated=False)
    except SendableError as refusal:
        raise InputError(f"Site {name} can join no study: {refusal}") from None


def list_studies(kit: Path) -> Iterator[str]:
    """Yield lines on the studies that the site of `kit` has approved, and on those that wait."""
    waits = False
    for code, proposal in Approvals(Path(read_policy(kit / SITE_FILE).folder)).proposals().items():
        context = open_site(kit, proposal.site, proposal.plan)
        flag = " --unbounded" if is_unbounded(context) else ""
        if proposal.approved and (proposal.unbounded or not flag):
            yield f"Study {code} was approved at {proposal.approved}."
        else:
            waits = True
            yield from (
                "",
                *_in_words(code, proposal, context),
                f"To approve: fedmolar site KIT --approve {code}{flag}",
            )
    yield f"\n{_COMPARE}" if waits else "No study is waiting for approval."


def _in_words(code: str, proposal: Proposal, context: SiteContext) -> Iterator[str]:
    plan, keys = proposal.plan, {site: f", with the key {key}" for site, key in proposal.fingerprints.items()}
    facts = [
        *(
            f"{f'This site, {site},' if site == proposal.site else f'Site {site}'} "
            f"{'trains' if site in plan.roster else 'only tests'}{keys.get(site, '')}."
            for site in plan.sites
        ),
        *(map(_validation, plan.models) if plan.models else _training(plan)),
        *_epsilons(context),
        _changes(plan),
    ]
    yield _printable(f"Study {code}, named {plan.id}, first asked at {proposal.asked}:")
    yield from (f"  - {_printable(fact)}" for fact in facts)
    if is_unbounded(context):
        lines = (_PAST_THE_LIMIT if plan.bounded else _UNACCOUNTED, *_WHAT_CAN_BE_LEARNED)
        yield from (f"{number:4}. {line}" for number, line in enumerate(lines, 1))


def _validation(model: FinishedModel) -> str:
    cut_off = model.info.threshold_probability
    threshold = "no threshold" if cut_off is None else f"a threshold at a probability of {cut_off:.3g}"
    return f"It scores every case by {model.name}: a {model.design.name}, {threshold}, weights {model.weights_hash}."


def _training(plan: StudyPlan) -> Iterator[str]:
    settings, split = plan.settings, plan.settings.split
    folds = f"{len(split.chosen_folds)} of {split.folds} folds" if split.holds_out else "all cases"
    yield f"It trains on {'one split' if plan.bounded else folds}, with {count(len(settings.seeds), 'seed')}."
    for name, variant in plan.variants.items():
        whole = f"all of {variant.model.name} for {count(variant.train.rounds, 'round')}"
        what = whole if learner_of(variant.model).in_rounds else f"a head on a frozen {variant.model.name}"
        yield f"The variant {name} trains {what}, in the arms {', '.join(variant.arms)}."
    yield (
        "It has secure sums: the server sees only the sum of the training sites' updates."
        if plan.secure
        else "It has no secure sums: the server sees each site's own update."
    )


def _epsilons(context: SiteContext) -> Iterator[str]:
    plan, delta = context.plan, context.policy.delta
    if not plan.bounded:
        yield f"Exact results leave this site at the level `{context.gate.level}`."
    if plan.private:
        epsilon = rounded_up(epsilon_of(sum(plan.privacy_costs.values()), delta))
        yield (
            f"{'All that it sends' if plan.bounded else 'Only its federated training'} is differentially private for "
            f"each patient id, at epsilon {epsilon} and delta {delta:g}. With it, this site will have spent "
            f"{rounded_up(Ledger(context.policy).epsilon(unpaid(context)))}."
        )
    if plan.private and context.shares_noise:
        helpers = "at most one" if plan.bounded else "none"
        yield f"The sites share the noise, so this holds if all of them are real and {helpers} helps the coordinator."


def _changes(plan: StudyPlan) -> str:
    preset, values = "private" if plan.bounded else "paper", dict(flattened(plan.settings))
    keys = [key for key in differing_keys(plan.settings, load_settings(preset)) if not key.startswith("run.")]
    changes = ", ".join(f"{key}={json.dumps(values[key], ensure_ascii=False)}" for key in keys)
    return f"Settings that differ from the preset {preset}: {changes or 'none'}."


def _printable(text: str) -> str:
    """The coordinator wrote these names, and must not be able to add a line or hide one."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
