"""`fedmolar.run_study`."""

from __future__ import annotations

from os import fspath

from fedmolar.api.arguments import AnyPath, Changes, Paths, as_manifests, as_path
from fedmolar.api.progress import shown_progress
from fedmolar.api.results import Results
from fedmolar.imports import slow_imports
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.ownership import refuse_if_taken
from fedmolar.settings import load_settings


def run_study(
    manifest: Paths | None,
    out: AnyPath,
    *,
    config: AnyPath = "paper",
    settings: Changes = (),
    resume: bool = False,
    progress: bool = True,
) -> Results:
    """Train every arm on a manifest's sites in NVFlare's simulator, and write the report, as `fedmolar run` does.

    `manifest` may be one for each site, or None for phantoms. `settings` are laid over the preset or file `config`.
    """
    # Before the slow imports, so that a slip of the hand is answered at once.
    manifests, folder, chosen = as_manifests(manifest), as_path(out), load_settings(fspath(config), settings)
    refuse_if_taken(RunFolder(folder), resume)
    with shown_progress(progress) as show:
        with slow_imports():
            from fedmolar.api import run

        return Results(run.run_study(manifests, folder, chosen, resume, show).path)
