"""`fedmolar site`: is this site ready to join, and what exactly would leave it?"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fedmolar.api.approval import list_studies
from fedmolar.data.checks import count_cases
from fedmolar.data.snapshot import SNAPSHOT_FILE
from fedmolar.deploy.kits import kit_weaknesses, site_name
from fedmolar.errors import InputError
from fedmolar.flare.certificates import expiry_warnings
from fedmolar.protocol.plan import StudyPlan
from fedmolar.reporting.privacy import rounded_up
from fedmolar.settings.schema import Settings
from fedmolar.site.context import SiteContext
from fedmolar.site.description import describe
from fedmolar.site.faults import SiteFault
from fedmolar.site.ledger import Ledger
from fedmolar.site.policy import SITE_FILE, SitePolicy, read_policy
from fedmolar.site.sharing import PARTS, Gate
from fedmolar.training.hardware import choose_hardware
from fedmolar_analysis.render.wording import count


def check_site(kit: Path, settings: Settings) -> Iterator[str]:
    """Lines to print. It opens no connection, and writes nothing but a missing key for the data's hash."""
    name, policy = site_name(kit), read_policy(kit / SITE_FILE)
    kit_warnings = [*expiry_warnings(kit), *kit_weaknesses(kit)]
    hardware = choose_hardware(policy, settings.train.precision, kit_warnings.append)
    with tempfile.TemporaryDirectory() as scratch:
        plan = StudyPlan(sites=(name,), settings=settings)
        context = SiteContext(name, plan, policy, False, Path(policy.folder), Path(scratch) / SNAPSHOT_FILE)
        try:
            description = describe(context, name)
        except SiteFault as fault:
            raise InputError(f"Site {name} cannot train: {fault}") from None
    role = ", for testing only" if policy.test_only else ""
    yield f"Site {name} computes on {hardware.name} in {hardware.precision}{role}."
    yield count_cases(context.snapshot.cases).to_string()
    yield from context.snapshot.notes
    yield from (f"Warning: {warning}" for warning in [*context.snapshot.warnings, *kit_warnings])

    widest = settings.federation.model_copy(update={"sharing": "cases", "share_local_models": True})
    gate = Gate(policy, widest, log=None)
    first = context.gate_for(widest, log=None).release(description, {}).reply
    yield f"\nAt the level `{gate.level}`, a job can get at most:"
    if not policy.test_only:
        yield "  - The change that this site's training makes to a federated model's weights, each round"
        yield "  - For an exact arm: sums over the training cases of their features, losses and gradients"
    if gate.shares_models:
        yield "  - The weights of models trained on this site's cases alone"
    yield from (f"  - {words}" for part, (_, words) in PARTS.items() if gate.allows(part))
    yield "  - A sign of life every few seconds, with no content"
    if gate.min_cases:
        yield f"Counts and figures for a split with fewer than {gate.min_cases} cases of a class are withheld."
    yield "\nThese stay here:"
    yield "  - Images, heatmaps, file names, patient ids and the manifest's other columns"
    if not gate.shares_models:
        yield "  - The weights of models trained on this site's cases alone"
    yield from (f"  - {words}" for part, (_, words) in PARTS.items() if not gate.allows(part))
    yield "\nWith these settings, the site's first message would be exactly:"
    parts = first.parts()
    appearance = parts.pop("appearance", None)
    yield json.dumps(parts)
    if appearance:
        yield "It would also hold `appearance`, the sums of the training images' traits, which are too many to print."
    yield f"\nEvery message that is sent is added to {Path(policy.folder) / 'sent.jsonl'}."
    if policy.require_secure_sum:
        yield "The site trains only in studies with secure sums."
    yield from spending(policy)
    if policy.require_approval:
        yield from list_studies(policy)


def spending(policy: SitePolicy) -> Iterator[str]:
    ledger = Ledger(policy)
    if policy.max_epsilon or ledger.charges():
        allowed = f", and it allows {policy.max_epsilon:g}" if policy.max_epsilon else ""
        spent = f"an epsilon of {rounded_up(ledger.epsilon())} at delta {policy.delta:g}"
        yield f"The {count(len(ledger.charges()), 'model')} in {ledger.file} spent {spent}{allowed}."
    if policy.max_epsilon and not policy.require_approval:
        yield (
            "Warning: under secure sums this site adds only its share of the noise, so max_epsilon holds only if the "
            "other sites are real. Set require_approval, and check them."
        )
