"""`fedmolar site`: is this site ready to join, and what exactly would leave it?"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedmolar.api.approval import list_studies, open_site
from fedmolar.data.checks import count_cases
from fedmolar.deploy.kits import kit_weaknesses, site_name
from fedmolar.errors import InputError
from fedmolar.flare.certificates import expiry_warnings
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.tasks import Describe
from fedmolar.reporting.privacy import rounded_up
from fedmolar.settings.schema import Settings
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.description import describe
from fedmolar.site.folder import move_site_folder
from fedmolar.site.ledger import Ledger
from fedmolar.site.policy import SITE_FILE, SitePolicy, default_folder, read_policy
from fedmolar.site.sharing import PARTS, Gate
from fedmolar.training.hardware import choose_hardware
from fedmolar_analysis.render.wording import count


def check_site(kit: Path, settings: Settings) -> Iterator[str]:
    """Check the site of `kit` for a study with `settings`, and yield lines to print. It opens no connection."""
    name, policy = site_name(kit), read_policy(kit / SITE_FILE)
    if Path(policy.folder).is_relative_to(kit.resolve()):
        move_site_folder(Path(policy.folder), default_folder(kit), kit / SITE_FILE)
        yield f"The site's records have moved out of its kit, to {default_folder(kit)}. Its key is unchanged."
    kit_warnings = [*expiry_warnings(kit), *kit_weaknesses(kit)]
    hardware = choose_hardware(policy, settings.train.precision, kit_warnings.append)
    widest = settings.federation.model_copy(update={"sharing": "cases", "share_local_models": True})
    plan = StudyPlan(sites=(name,), settings=settings.model_copy(update={"federation": widest}))
    context = open_site(kit, name, plan)
    policy, first = context.policy, _first_message(context, kit)
    role = ", for testing only" if policy.test_only else ""
    yield f"Site {name} computes on {hardware.name} in {hardware.precision}{role}."
    yield count_cases(context.snapshot.cases, context.snapshot.classes).to_string()
    yield from context.snapshot.notes
    yield from (f"Warning: {warning}" for warning in [*context.snapshot.warnings, *kit_warnings])
    yield from _what_leaves(Gate(policy, widest, log=None), policy.test_only)
    appearance = first.pop("appearance", None)
    yield f"\nWith these settings, the site's first message would be exactly:\n{json.dumps(first)}"
    if appearance:
        yield "It would also hold `appearance`, the sums of the training images' traits, which are too many to print."
    yield f"\nEvery message that is sent is added to {Path(policy.folder) / 'sent.jsonl'}."
    if policy.require_secure_sum:
        yield "The site trains only in studies with secure sums."
    yield from spending(policy)
    if not policy.require_approval:
        yield f"Unasked, it joins {'even unbounded studies' if policy.allow_unbounded else 'bounded studies'}."
    yield from list_studies(kit)


def spending(policy: SitePolicy) -> Iterator[str]:
    """Yield a line on the epsilon that the site with this `policy` has spent, if it has a ledger or a budget."""
    ledger = Ledger(policy)
    if policy.max_epsilon or ledger.charges():
        allowed = f", and it allows {policy.max_epsilon:g}" if policy.max_epsilon else ""
        spent = f"an epsilon of {rounded_up(ledger.epsilon())} at delta {policy.delta:g}"
        yield f"The {count(len(ledger.charges()), 'model')} in {ledger.file} spent {spent}{allowed}."


def _first_message(context: SiteContext, kit: Path) -> dict[str, Any]:
    context.gate.log = None  # Nothing is sent.
    try:
        return context.gate.release(describe(Order(context, Describe(), context.client)), {}).reply.parts()
    except SendableError as refusal:
        raise InputError(f"Site {context.client} cannot train: {refusal}") from None
    except InputError as error:
        raise InputError(
            f"{error}\nA site gives `--column` as `columns: {{ROLE: TITLE}}`, and data.one_image_per_patient as "
            f"`one_image_per_patient: true`, in {kit / SITE_FILE}."
        ) from error


def _what_leaves(gate: Gate, test_only: bool) -> Iterator[str]:
    leaves = {
        "The change that this site's training makes to a federated model's weights, each round": not test_only,
        "For an exact arm: sums over the training cases of their features, losses and gradients": not test_only,
        "Images, heatmaps, file names, patient ids and the manifest's other columns": False,
        "The weights of models trained on this site's cases alone": gate.shares_models,
        **{part.words: gate.allows(name) for name, part in PARTS.items()},
        "A sign of life every few seconds, with no content": True,
    }
    yield f"\nAt the level `{gate.level}`, a job can get at most:"
    yield from (f"  - {words}" for words, does in leaves.items() if does)
    if gate.min_cases:
        yield f"Counts and figures for a split with fewer than {gate.min_cases} cases of a class are withheld."
    if not test_only:
        yield "Without privacy.epsilon, updates and sums can show whether a patient trained a model."
    yield "\nThese stay here:"
    yield from (f"  - {words}" for words, does in leaves.items() if not does)
