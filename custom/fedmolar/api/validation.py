"""`fedmolar.validate`."""

from __future__ import annotations

from collections.abc import Sequence

from fedmolar.api.arguments import AnyPath, Changes, Paths, as_manifests, as_path, as_paths
from fedmolar.api.progress import shown_progress
from fedmolar.api.results import Results
from fedmolar.errors import InputError
from fedmolar.imports import slow_imports
from fedmolar.settings import load_settings


def validate(
    models: Paths,
    manifest: Paths | None = None,
    out: AnyPath | None = None,
    *,
    kit: AnyPath | None = None,
    sites: str | Sequence[str] = (),
    settings: Changes = (),
    allow_import: str | Sequence[str] = (),
    progress: bool = True,
) -> Results:
    """Report how finished models do on new labelled cases, at their own thresholds, as `fedmolar validate` does.

    The cases are a manifest's or, with the coordinator's `kit`, those at the `sites` of a running federation.
    """
    if out is None:
        raise InputError("Name a new or empty folder as `out`.")
    if (manifest is None) == (kit is None):
        raise InputError("Name the new cases: either a manifest, or the coordinator's kit with --kit.")
    if sites and kit is None:
        raise InputError("--site chooses among a federation's sites, so it needs --kit.")
    files, manifests, chosen = as_paths(models), as_manifests(manifest), load_settings(overrides=settings)
    folder, allowed = as_path(out), _as_list(allow_import)
    with shown_progress(progress) as show:
        with slow_imports():
            from fedmolar.api.validate import validate_at_sites, validate_here

        if kit is None:
            done = validate_here(files, manifests, folder, chosen, allowed, show)
        else:
            done = validate_at_sites(files, as_path(kit), _as_list(sites), folder, chosen, allowed, show)
        results = Results(done.path)
        for caution in results.cautions:
            show({"text": f"Warning: {caution}"})
    return results


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
