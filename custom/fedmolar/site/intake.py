"""Checking the data where no `fedmolar run` has done so: at a real site, and in a simulator started by hand."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from fedmolar.data.checks import check_cases
from fedmolar.data.manifest import Checked, parse_manifests
from fedmolar.data.snapshot import Snapshot
from fedmolar.errors import InputError
from fedmolar.settings.schema import Settings

if TYPE_CHECKING:
    from fedmolar.site.context import SiteContext


def take_snapshot(context: SiteContext) -> Snapshot:
    plan, settings = context.plan, context.settings()
    if not context.simulated:
        checked = _read_as_one_site(Path(context.policy.manifest), context.client, settings)
    elif plan.manifests:
        checked = parse_manifests([Path(path) for path in plan.manifests], settings)
    else:
        from fedmolar.dental.phantoms import write_cohort

        only = None if plan.workers else [context.client]
        checked = parse_manifests([write_cohort(context.study_folder / "phantoms", settings.phantoms, only)], settings)
    if not checked.manifest.cases.empty:
        check_cases(checked, settings)
    checked.raise_errors()
    return Snapshot.of(checked, settings)


def _read_as_one_site(manifest: Path, site: str, settings: Settings) -> Checked:
    """A real site's cases are never dealt into simulated sites, and go by the name that the federation knows."""
    undealt = settings.model_copy(update={"data": settings.data.model_copy(update={"sites": None, "skew": "none"})})
    checked = parse_manifests([manifest], undealt)
    if (named := checked.manifest.cases["site"].nunique()) > 1:
        raise InputError(f"The site's manifest holds {named} sites. Keep only the rows of {site}.")
    checked.manifest.cases["site"] = site
    return checked
