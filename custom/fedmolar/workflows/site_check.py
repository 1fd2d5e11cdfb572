"""`fedmolar site`: is this site ready to join, and what exactly would leave it?"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from fedmolar.data.checks import check_cases, count_cases
from fedmolar.data.manifest import parse_manifests
from fedmolar.errors import InputError
from fedmolar.flare.kits import kit_weaknesses, site_name
from fedmolar.protocol.plan import Study
from fedmolar.settings.schema import Settings
from fedmolar.site.description import describe
from fedmolar.site.faults import SiteFault
from fedmolar.site.host import Host, as_one_site, rename_site
from fedmolar.site.policy import SITE_FILE, read_policy
from fedmolar.site.sharing import PARTS, Gate
from fedmolar.training.hardware import choose_hardware


def check_site(kit: Path, settings: Settings) -> Iterator[str]:
    """Lines to print. It writes nothing and opens no connection."""
    name, policy = site_name(kit), read_policy(kit / SITE_FILE)
    hardware = choose_hardware(policy, settings.train.precision)
    host = Host(name, Study(sites=(name,), settings=settings), policy, False, Path(policy.folder))
    checked = parse_manifests([Path(policy.manifest)], as_one_site(settings))
    rename_site(checked.manifest, name)
    if not checked.manifest.cases.empty:
        check_cases(checked, host.settings())
    checked.raise_errors()
    try:
        description = describe(host, name)
    except SiteFault as fault:
        raise InputError(f"Site {name} cannot train: {fault}") from None
    yield f"Site {name} computes on {hardware.name} in {hardware.precision}{', for testing only' * policy.test_only}."
    yield count_cases(host.manifest.cases).to_string()
    yield from checked.manifest.notes
    yield from (f"Warning: {warning}" for warning in [*checked.warnings, *kit_weaknesses(kit)])

    widest = settings.federation.model_copy(update={"sharing": "cases", "share_local_models": True})
    gate = Gate(policy, widest, log=None)
    yield f"\nAt the level `{gate.level}`, a job can get at most:"
    if not policy.test_only:
        yield "  - The change that this site's training makes to a federated model's weights, each round"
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
    reply, _ = gate.release(description, {})
    yield "\nWith these settings, the site's first message would be exactly:"
    yield json.dumps(reply.model_dump(mode="json", exclude_none=True))
    yield f"\nEvery message that is sent is added to {Path(policy.folder) / 'sent.jsonl'}."
