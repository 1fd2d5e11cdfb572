"""Which studies a real site takes part in: what it never joins, what its policy forbids, and what needs approval.

A study is *unbounded* if any of its answers is not accounted for, or if it takes the site's total epsilon past
`MOST_EPSILON`. Only the site's own people can allow one.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fedmolar.data.splits import TRAIN
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.protocol.envelopes import AWAITS_APPROVAL, SendableError
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import Propose, Reply
from fedmolar.site.approvals import Approvals, Proposal
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.keys import Keys, agreed_keys, own_token
from fedmolar.site.ledger import Ledger
from fedmolar.site.sharing import Outgoing
from fedmolar.strategies import is_exact, strategy_class
from fedmolar_analysis.files import write_json

MOST_EPSILON = 8
# It lies with a model's stored answers. If those are deleted, the model is paid for again.
_RECEIPT = "receipt.json"


def check_study(context: SiteContext) -> None:
    """Raise SendableError if no approval could let the real site of `context` join its study."""
    plan, policy = context.plan, context.policy
    if context.client not in plan.sites:
        raise SendableError("it is not one of the study's sites.")
    names = [name for settings in plan.variants.values() for name in (settings.model.name, *settings.arms)]
    for name in [*names, *(model.design.name for model in plan.models)]:
        if is_import_path(name) and name not in policy.allow_imports:
            raise SendableError(f"the job names the code {name}, which is not in the site's allow_imports.")
    try:
        plan.check_protection(real_sites=True)
    except InputError as error:
        raise SendableError(f"it refuses the study. {error}") from None
    if policy.test_only or context.client not in plan.roster:
        return
    if any(settings.train.epoch_images for settings in plan.variants.values()):
        raise SendableError("it refuses train.epoch_images, since an update from a few images can give those away.")
    if policy.require_secure_sum and not plan.secure:
        raise SendableError("it refuses a study without secure sums (require_secure_sum). Set privacy.secure_sum=true.")
    exposed = {one.variant for one in plan.planned if not (one.home or plan.is_noisy(one))}
    if not policy.share_local_models and [context.client] in (plan.training_sites(v, plan.sites) for v in exposed):
        raise SendableError(
            "it refuses to be the only site that trains. The federated model would be its own, and it does not share "
            "local models (share_local_models)."
        )


def check_consent(context: SiteContext) -> None:
    """Raise SendableError unless the real site of `context` can afford its study, and has agreed to it.

    This comes before every task, so that a withdrawn approval stops a running study.
    """
    plan, policy = context.plan, context.policy
    check_budget(context)
    unbounded = is_unbounded(context)
    if not policy.require_approval and (policy.allow_unbounded or not unbounded):
        return
    if not plan.id:  # Each job would be a study of its own, with the same code.
        raise SendableError("it refuses a study without an id, which it cannot approve. Use `fedmolar submit`.")
    keys = agreed_keys(context, context.client) if plan.secure else Keys()
    asked = Proposal(
        site=context.client,
        plan=plan,
        fingerprints=keys.fingerprints,
        tokens=keys.tokens,
        own_token=own_token(context, context.client),
    )
    decided = Approvals(Path(policy.folder)).decision(asked)
    if not decided.approved or (unbounded and not decided.unbounded):
        flag = " --unbounded" if unbounded else ""
        raise SendableError(
            f"{AWAITS_APPROVAL}. Its people can, with `fedmolar site KIT --approve {asked.code}{flag}`."
        )


def check_budget(context: SiteContext) -> None:
    """Raise SendableError if the study of `context` would break the site's `max_epsilon`, which nothing overrides."""
    ledger, most = Ledger(context.policy), context.policy.max_epsilon
    if most and not context.plan.bounded:
        raise SendableError("it refuses a study whose answers are not accounted (max_epsilon). Use --config private.")
    if most and ledger.would_pass(most, cost := unpaid(context)):
        raise SendableError(
            f"it refuses a study past its budget (max_epsilon). It has spent an epsilon of {ledger.epsilon():.3g}, "
            f"this would make it {ledger.epsilon(cost):.3g}, and it allows {most:g} at delta {context.policy.delta:g}. "
            "Lower privacy.epsilon."
        )


def is_unbounded(context: SiteContext) -> bool:
    """Return whether the study of `context` is unbounded for its site, given what that has spent by now."""
    return not context.plan.bounded or Ledger(context.policy).would_pass(MOST_EPSILON, unpaid(context))


def unpaid(context: SiteContext) -> float:
    """Return the cost of those models of the study of `context` that its site has yet to pay for."""
    costs = context.plan.privacy_costs.items()
    return sum(cost for key, cost in costs if not (context.noisy_folder(context.client, key) / _RECEIPT).exists())


def pay_once(context: SiteContext, training: Training) -> None:
    """Charge the model `training` to the ledger of the real site of `context`, unless it is paid for."""
    receipt, ledger = context.noisy_folder(context.client, training.key) / _RECEIPT, Ledger(context.policy)
    if not receipt.exists():
        with ledger.lock:
            check_consent(context)  # Another job may have spent the rest since this task was admitted.
            ledger.charge(context.study_folder.name, training.key, context.plan.settings_of(training).privacy)
        write_json(receipt, {})


def accept_proposal(order: Order[Propose]) -> Outgoing:
    """Say yes to `order`, which has passed `check_consent` like every other."""
    return Outgoing(Reply())


def check_exact_arms(context: SiteContext, site: str) -> None:
    """Refuse the exact arms where the server would learn too much from the unmasked, noiseless sums of `site`.

    A site does so at its first task, so that nothing trains in vain, and again whenever it is asked for sums.
    """
    plan = context.plan
    arms = {arm for settings in plan.variants.values() for arm in settings.arms if is_exact(arm)}
    if context.simulated or plan.secure or plan.private or not arms:
        return
    data, least = context.data(site), context.policy.min_cases
    by_fold = [data.labels[splits == TRAIN] for splits in data.splits.values()]
    # At any sharing level: none of them covers the features of an image.
    if any(0 < count < least for labels in by_fold for count in np.bincount(labels)):
        raise SendableError(
            f"it refuses the exact arms. Their sums give each class's mean features, and it has fewer than {least} "
            "training cases of one class (min_cases). Use privacy.secure_sum, or let it take part for testing only."
        )
    personalised = any(strategy_class(arm).personalised for arm in arms)
    if personalised and any(map(len, by_fold)) and not context.gate.shares_models:
        raise SendableError(
            "it refuses exact_personal. Its gradient would reveal its own head, and it does not share local models "
            "(share_local_models). Use privacy.secure_sum."
        )
