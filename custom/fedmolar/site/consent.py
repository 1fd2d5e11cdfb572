"""What a site will not take part in: tasks outside the study, and studies and arms that its policy forbids."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fedmolar.data.fingerprint import arrays_hash
from fedmolar.data.splits import TRAIN
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.models.tensor_files import under
from fedmolar.protocol.envelopes import Envelope, SendableError
from fedmolar.protocol.messages import MODEL
from fedmolar.protocol.plan import FinishedModel
from fedmolar.protocol.tasks import Propose, Reply, Score
from fedmolar.site.approvals import Approvals, Proposal
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.keys import SiteKeys
from fedmolar.site.ledger import Ledger
from fedmolar.site.sharing import Outgoing
from fedmolar.strategies import EXACT, is_exact, strategy_class


def admit(context: SiteContext, envelope: Envelope) -> None:
    """Refuse an `envelope` that is no part of the study of `context`, or a study that no real site should join."""
    plan, request = context.plan, envelope.request
    if not context.simulated:
        _admit_study(context, envelope)
    if not plan.planned.issuperset(request.trainings):
        raise SendableError("the task names no model of this study.")
    for training in request.trainings:
        architecture = getattr(request, "architecture", None)
        if training in plan.finished:
            _admit_finished(plan.finished[training], envelope)
        elif architecture and architecture.name != plan.settings_of(training).model.name:
            raise SendableError("the task names another network than the study does.")


def _admit_study(context: SiteContext, envelope: Envelope) -> None:
    plan = context.plan
    if list(envelope.sites) != [context.client] or plan.workers:
        raise SendableError("a real site answers only for itself.")
    if context.client not in plan.sites:
        raise SendableError("it is not one of the study's sites.")
    names = [name for settings in plan.variants.values() for name in (settings.model.name, *settings.arms)]
    for name in [*names, *(model.design.name for model in plan.models)]:
        if is_import_path(name) and name not in context.policy.allow_imports:
            raise SendableError(f"the job names the code {name}, which is not in the site's allow_imports.")
    try:
        plan.check_protection(real_sites=True)
    except InputError as error:
        raise SendableError(f"it refuses the study. {error}") from None


def _admit_finished(model: FinishedModel, envelope: Envelope) -> None:
    request = envelope.request
    if not isinstance(request, Score) or (request.weights, request.architecture) != ("sent", model.design):
        raise SendableError("a finished model is only scored, and as the network that the study names.")
    if arrays_hash(under(MODEL, envelope.arrays)) != model.weights_hash:
        raise SendableError("the weights that it was sent are not those that the study names.")


def check_policy(context: SiteContext) -> None:
    """Refuse the study of `context` if the site's policy forbids it. It looks at none of the site's data.

    This comes before every task, so that a withdrawn approval stops a running study.
    """
    plan, policy = context.plan, context.policy
    trains = context.client in plan.roster and not policy.test_only
    if policy.require_secure_sum and trains and not plan.secure:
        raise SendableError("it refuses a study without secure sums (require_secure_sum). Set privacy.secure_sum=true.")
    if policy.max_epsilon is not None and trains:
        _check_budget(context)
    if policy.max_epsilon is not None and not (trains or policy.test_only or policy.require_approval):
        raise SendableError(
            "it refuses to score all its cases, which no epsilon accounts for (max_epsilon). It can allow that study "
            "by study, with require_approval."
        )
    if policy.require_approval:
        _check_approval(context)


def accept_proposal(order: Order[Propose]) -> Outgoing:
    """Say yes to `order`, which has passed `check_policy` like every other."""
    return Outgoing(Reply())


def _check_budget(context: SiteContext) -> None:
    plan, ledger = context.plan, Ledger(context.policy)
    if not plan.private or any(settings.arms != (EXACT,) for settings in plan.variants.values()):
        raise SendableError(
            "it refuses arms whose privacy is not accounted (max_epsilon), and even a local model's results are not. "
            "Use --config exact with arms=[exact] and privacy.epsilon."
        )
    ledger.refuse_past_budget(ledger.still_to_pay(context.study_folder.name, plan.privacy_costs))


def _check_approval(context: SiteContext) -> None:
    plan = context.plan
    if plan.id is None:
        raise SendableError("it refuses a study without an id, which it cannot approve. Use `fedmolar submit`.")
    keys = SiteKeys(context, context.client).agreed()
    proposal = Proposal(site=context.client, plan=plan, fingerprints=keys.fingerprints, tokens=keys.tokens)
    if not Approvals(Path(context.policy.folder)).is_approved(proposal):
        raise SendableError(
            f"it refuses the study {proposal.code}, which it has not approved (require_approval). `fedmolar site KIT` "
            f"shows it there. Once it is approved, repeat this command{'' if plan.models else ' with --resume'}."
        )


def check_place_on_roster(context: SiteContext, site: str) -> None:
    """Refuse if `site` would add nothing to a secure sum, and so leave fewer sites in it than the others count on."""
    on_roster = context.plan.secure and site in context.plan.roster
    if on_roster and not all(np.any(splits == TRAIN) for splits in context.data(site).splits.values()):
        raise SendableError("it does not train, so it cannot be part of a secure sum. Name it in federation.test_only.")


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
