"""A study's data, read and checked as its settings say."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fedmolar.data.checks import all_for_testing, check_cases, check_manifest
from fedmolar.data.manifest import parse_manifests
from fedmolar.data.snapshot import Snapshot
from fedmolar.errors import InputError
from fedmolar.progress import say, warn
from fedmolar.settings.schema import Settings


def load_data(
    paths: Sequence[Path],
    settings: Settings,
    *,
    site: str | None = None,
    trains: bool = True,
    earlier: Snapshot | None = None,
) -> Snapshot:
    """Check the manifests at `paths` and their images, say the notes and warnings, and return the snapshot."""
    if site:
        settings = settings.model_copy(
            update={"data": settings.data.model_copy(update={"sites": None, "skew": "none"})}
        )
        checked = parse_manifests(paths, settings)
        if (named := checked.manifest.cases["site"].nunique()) > 1:
            raise InputError(f"The site's manifest holds {named} sites. Keep only the rows of {site}.")
        checked.manifest.cases["site"] = site
        if not checked.manifest.cases.empty:
            check_cases(checked, settings if trains else all_for_testing(settings, [site]))
    else:
        checked = check_manifest(paths, settings, trains)
    checked.raise_errors()
    for note in checked.manifest.notes:
        say(note)
    for warning in checked.warnings:
        warn(warning)
    return Snapshot.of(
        checked, settings if trains else all_for_testing(settings, checked.manifest.cases["site"].unique())
    )


def hash_data(paths: Sequence[Path], settings: Settings) -> str:
    """Return the `data_hash` of the manifests at `paths`."""
    return load_data(paths, settings).data_hash
