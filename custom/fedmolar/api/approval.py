"""`fedmolar site`, for a site that approves each study: what a study asks in plain words, and the decision on it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from fedmolar.privacy.accounting import cost_against_one, epsilon_of
from fedmolar.protocol.learners import learner_of
from fedmolar.protocol.plan import StudyPlan
from fedmolar.reporting.privacy import rounded_up
from fedmolar.settings.loading import differing_keys, flattened
from fedmolar.settings.schema import Settings
from fedmolar.site.approvals import Approvals, Proposal
from fedmolar.site.ledger import Ledger
from fedmolar.site.policy import SITE_FILE, SitePolicy, read_policy
from fedmolar.site.sharing import Gate
from fedmolar_analysis.files import safe_name
from fedmolar_analysis.render.wording import count

_COMPARE = (
    "Before you approve, ask each of the other hospitals, not through the coordinator, which code it sees, and which "
    "name it sees after `This site`. Equal codes mean the same settings, sites and keys, and every name must be one "
    "hospital's own. Then: fedmolar site KIT --approve CODE"
)


def decide_on_study(kit: Path, code: str, approve: bool) -> Iterator[str]:
    """Approve the study `code` at the site of `kit`, or withdraw that if not `approve`. Yield lines to print."""
    policy = read_policy(kit / SITE_FILE)
    yield from _in_words(code, Approvals(Path(policy.folder)).decide(code, approve), policy)
    if not policy.require_approval:
        yield f"Warning: this has no effect until {kit / SITE_FILE} has `require_approval: true`."


def list_studies(policy: SitePolicy) -> Iterator[str]:
    """Yield lines on the studies that the site with this `policy` has approved, and on those that wait."""
    proposals = Approvals(Path(policy.folder)).proposals()
    waiting = {code: proposal for code, proposal in proposals.items() if not proposal.approved}
    yield from (f"Study {code} was approved at {one.approved}." for code, one in proposals.items() if one.approved)
    for code, proposal in waiting.items():
        yield from ("", *_in_words(code, proposal, policy))
    yield f"\n{_COMPARE}" if waiting else "No study is waiting for approval."


def _in_words(code: str, proposal: Proposal, policy: SitePolicy) -> Iterator[str]:
    plan = proposal.plan
    state = f"is approved since {proposal.approved}" if proposal.approved else "is not approved"
    yield f"Study {code}, first asked for at {proposal.asked}, {state}."
    gate = Gate(policy, plan.settings.federation, log=None)
    facts = [
        *_sites(proposal),
        *(_validation(plan) if plan.models else [*_training(plan), *_epsilons(plan, policy)]),
        f"Results leave this site at the level `{gate.level}`.",
        f"Settings that differ from the defaults: {_changes(plan.settings) or 'none'}.",
    ]
    yield from (f"  - {_printable(fact)}" for fact in facts)


def _sites(proposal: Proposal) -> Iterator[str]:
    for site in proposal.plan.sites:
        role = "trains" if site in proposal.plan.roster else "only tests"
        key = f", with the key {proposal.fingerprints[site]}" if site in proposal.fingerprints else ""
        yield f"This site, {site}, {role}{key}." if site == proposal.site else f"Site {site} {role}{key}."


def _validation(plan: StudyPlan) -> Iterator[str]:
    yield "Nothing trains. Every case is scored."
    for model in plan.models:
        cut_off = model.info.threshold_probability
        threshold = "no threshold" if cut_off is None else f"its threshold at a probability of {cut_off:.3g}"
        yield f"The model {model.name} is a {model.design.name} with {threshold}, and weights {model.weights_hash}."


def _training(plan: StudyPlan) -> Iterator[str]:
    settings, split = plan.settings, plan.settings.split
    folds = f"{len(split.chosen_folds)} of {split.folds} folds" if split.holds_out else "all cases"
    yield f"It trains on {folds}, with {count(len(settings.seeds), 'seed')}."
    for name, variant in plan.variants.items():
        what = f"a head on a frozen {variant.model.name}"
        if learner_of(variant.model).in_rounds:
            what = f"all of {variant.model.name} for {count(variant.train.rounds, 'round')}"
        yield f"The variant {name} trains {what}, in the arms {', '.join(variant.arms)}."
    if plan.secure:
        yield "It has secure sums: the server sees only the sum of the training sites' updates."
    else:
        yield "It has no secure sums: the server sees each site's own update."


def _epsilons(plan: StudyPlan, policy: SitePolicy) -> Iterator[str]:
    if not plan.private:
        yield "It has no differential privacy."
        return
    ledger, cost, delta = Ledger(policy), sum(plan.privacy_costs.values()), policy.delta
    after = ledger.epsilon(ledger.still_to_pay(safe_name(plan.id or ""), plan.privacy_costs))
    yield (
        f"It has differential privacy for training patients: an epsilon of {rounded_up(epsilon_of(cost, delta))} at "
        f"delta {delta:g} for its {count(len(plan.privacy_costs), 'exact model')}. With it, this site will have spent "
        f"{rounded_up(after)}. Results on validation and test patients, and those of a local model, are exact."
    )
    if plan.secure:
        colluding = rounded_up(epsilon_of(cost_against_one(cost, len(plan.roster)), delta))
        yield (
            "If you approve, this site adds only its share of the noise, so this holds only if every site above is "
            f"real. If one of them colludes with the server, the study's epsilon is {colluding}."
        )


def _changes(settings: Settings) -> str:
    values = dict(flattened(settings))
    keys = [key for key in differing_keys(settings, Settings()) if not key.startswith("run.")]
    return ", ".join(f"{key}={json.dumps(values[key], ensure_ascii=False)}" for key in keys)


def _printable(text: str) -> str:
    """The coordinator wrote these names, and must not be able to add a line or hide one."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
