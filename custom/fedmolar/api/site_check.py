"""`fedmolar site`: is this site ready to join, and what exactly would leave it?"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedmolar.api.approval import list_studies, open_site
from fedmolar.api.forecast import forecast_study
from fedmolar.data.checks import count_cases
from fedmolar.deploy.kits import kit_weaknesses, site_name
from fedmolar.errors import InputError
from fedmolar.flare.certificates import expiry_warnings
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.protection import LEAST_ROSTER
from fedmolar.protocol.tasks import Describe
from fedmolar.reporting.privacy import rounded_up
from fedmolar.settings.schema import Settings
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.description import describe
from fedmolar.site.folder import move_site_folder
from fedmolar.site.ledger import Ledger
from fedmolar.site.policy import SITE_FILE, SitePolicy, default_folder, read_policy
from fedmolar.site.sharing import PARTS
from fedmolar.training.hardware import choose_hardware

_BOUNDED = """
This study is bounded. It can get at most:
  - Noisy sums over the training patients, and one noisy histogram of the held-out patients' scores
  - The site's certificate and public keys, its class names, the kind of its images and its device's name
  - Whether and when the site answers, but not why it fails

These stay here: images, patient ids, every exact count and result, and the site's own model."""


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
    yield f"\nIn a study with these settings, among {LEAST_ROSTER} sites of this size:"
    yield from forecast_study(settings, [len(context.snapshot.cases)] * LEAST_ROSTER).lines
    yield from _what_leaves(context)
    rest = " It would also hold `appearance`, which is too long to print." * bool(first.pop("appearance", None))
    yield f"\nThe site's first message would be exactly:\n{json.dumps(first)}{rest}"
    yield f"\nEvery message that is sent is added to {Path(policy.folder) / 'sent.jsonl'}."
    yield _terms(policy)
    yield from list_studies(kit)


def _terms(policy: SitePolicy) -> str:
    ledger, unasked = Ledger(policy), "even unbounded studies" if policy.allow_unbounded else "bounded studies"
    return (
        f"By its ledger, the site has spent an epsilon of {rounded_up(ledger.epsilon())} "
        f"at delta {policy.delta:g}{f', and it allows {policy.max_epsilon:g}' if policy.max_epsilon else ''}."
        + " It trains only in studies with secure sums." * policy.require_secure_sum
        + f" Unasked, it joins {unasked}." * (not policy.require_approval)
    )


def _first_message(context: SiteContext, kit: Path) -> dict[str, Any]:
    context.gate.log = None  # Nothing is sent.
    try:
        return context.gate.release(describe(Order(context, Describe(), context.client)), {}).reply.parts()
    except SendableError as refusal:
        raise InputError(f"Site {context.client} cannot train: {refusal}") from None
    except InputError as error:
        raise InputError(
            f"{error}\nIf you need `--column`, write `columns: {{ROLE: TITLE}}`, or for one image a patient "
            f"`one_image_per_patient: true`, in {kit / SITE_FILE}."
        ) from error


def _what_leaves(context: SiteContext) -> Iterator[str]:
    gate = context.gate
    if context.plan.bounded:
        yield _BOUNDED
        return
    leaves = {
        "Each round's update of a federated model, or an exact arm's sums": not context.policy.test_only,
        "Images, heatmaps, file names, patient ids and the manifest's other columns": False,
        "The weights of models trained on this site's cases alone": gate.shares_models,
        **{part.words: gate.allows(name) for name, part in PARTS.items()},
        "A sign of life every few seconds, with no content": True,
    }
    yield (
        f"\nThis study is unbounded, and can reveal single patients. At the level `{gate.level}`, with min_cases "
        f"{gate.min_cases}, it can get at most:"
    )
    yield from (f"  - {words}" for words, does in leaves.items() if does)
    yield "\nThese stay here:"
    yield from (f"  - {words}" for words, does in leaves.items() if not does)
