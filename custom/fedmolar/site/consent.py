"""The studies and arms that a site will not take part in, above all those that its policy forbids."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fedmolar.data.splits import TRAIN
from fedmolar.site.approvals import Approvals, Proposal
from fedmolar.site.context import SiteContext
from fedmolar.site.faults import SiteFault
from fedmolar.site.keys import SiteKeys
from fedmolar.site.ledger import Ledger
from fedmolar.strategies import EXACT, is_exact, strategy_class

MAX_CASES_TO_DEVIATE = 5000  # The time for a site's deviation grows with the cube of its cases.


def check_policy(context: SiteContext) -> None:
    """Before every task, so that a withdrawn approval stops a running study. It looks at none of the site's data."""
    plan, policy = context.plan, context.policy
    trains = context.client not in context.settings().federation.test_only
    if policy.require_secure_sum and trains and not plan.secure:
        raise SiteFault("it refuses a study without secure sums (require_secure_sum). Set privacy.secure_sum=true.")
    if policy.max_epsilon is not None and trains:
        _check_budget(context)
    if policy.max_epsilon is not None and not (trains or policy.test_only or policy.require_approval):
        raise SiteFault(
            "it refuses to score all its cases, which no epsilon accounts for (max_epsilon). It can allow that study "
            "by study, with require_approval."
        )
    if policy.require_approval:
        _check_approval(context)


def _check_budget(context: SiteContext) -> None:
    plan, ledger = context.plan, Ledger(context.policy)
    if not plan.private or any(settings.arms != (EXACT,) for settings in plan.variants.values()):
        raise SiteFault(
            "it refuses arms whose privacy is not accounted (max_epsilon), and even a local model's results are not. "
            "Use --config exact with arms=[exact] and privacy.epsilon."
        )
    ledger.refuse_past_budget(ledger.still_to_pay(context.study_folder.name, plan.privacy_costs))


def _check_approval(context: SiteContext) -> None:
    plan = context.plan
    if plan.id is None:
        raise SiteFault("it refuses a study without an id, which it cannot approve. Use `fedmolar submit`.")
    fingerprints, tokens = SiteKeys(context, context.client).fingerprints_and_tokens()
    proposal = Proposal(site=context.client, plan=plan, fingerprints=fingerprints, tokens=tokens)
    if not Approvals(Path(context.policy.folder)).is_approved(proposal):
        raise SiteFault(
            f"it refuses the study {proposal.code}, which it has not approved (require_approval). `fedmolar site KIT` "
            f"shows it there. Once it is approved, repeat this command{'' if plan.models else ' with --resume'}."
        )


def check_place_on_roster(context: SiteContext, site: str) -> None:
    """A site that added nothing to a secure sum would leave fewer sites in it than the others count on."""
    on_roster = context.plan.secure and site in context.plan.roster
    if on_roster and not all(np.any(splits == TRAIN) for splits in context.data(site).splits.values()):
        raise SiteFault("it does not train, so it cannot be part of a secure sum. Name it in federation.test_only.")


def check_exact_arms(context: SiteContext, site: str) -> None:
    """A site refuses at its first task, so that nothing trains in vain, and again whenever it is asked for sums."""
    plan, data = context.plan, context.data(site)
    counts = [np.bincount(data.labels[splits == TRAIN], minlength=2) for splits in data.splits.values()]
    arms = {arm for settings in plan.variants.values() for arm in settings.arms if is_exact(arm)}
    personalised = any(strategy_class(arm).personalised for arm in arms)
    if personalised and np.sum(counts, axis=1).max() > MAX_CASES_TO_DEVIATE:
        raise SiteFault(
            f"it has more than {MAX_CASES_TO_DEVIATE:,} training cases, the most that exact_personal takes."
        )
    # What follows guards against a server that sees this site's own exact sums.
    if context.simulated or plan.secure or plan.private or not arms or not np.any(counts):
        return
    # At any sharing level: none of them covers the features of an image.
    least = context.policy.min_cases
    if any(0 < count < least for count in np.ravel(counts)):
        raise SiteFault(
            f"it refuses the exact arms. Their sums give each class's mean features, and it has fewer than {least} "
            "training cases of one class (min_cases). Use privacy.secure_sum, or let it take part for testing only."
        )
    if personalised and not context.gate.shares_models:
        raise SiteFault(
            "it refuses exact_personal. Its gradient would reveal its own head, and it does not share local models "
            "(share_local_models). Use privacy.secure_sum."
        )
