"""`fedmolar check`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from fedmolar.cli.options import Config, Manifests, Overrides

if TYPE_CHECKING:
    from fedmolar.data.manifest import Manifest
    from fedmolar.settings.schema import Settings


def check(manifests: Manifests, config: Config = "paper", overrides: Overrides = None) -> None:
    """Count a manifest's cases by site and class, and list every problem. Exits 2 if any would stop a run."""
    from fedmolar.api.planning import what_the_test_set_can_show
    from fedmolar.cli.display import working
    from fedmolar.data.checks import check_manifest
    from fedmolar.data.snapshot import Snapshot
    from fedmolar.settings.loading import load_settings

    settings = load_settings(config, overrides or ())
    with working("Checking"):
        checked = check_manifest(manifests, settings)
        checked.errors += _problems_with_settings(settings, checked.manifest)
    for note in checked.manifest.notes:
        typer.echo(note)
    if not checked.manifest.cases.empty:
        typer.echo(f"\n{_counts(checked.manifest)}\n")
    if not checked.errors and settings.split.holds_out:
        typer.echo(f"{what_the_test_set_can_show(Snapshot.of(checked, settings), settings)}\n")
    for warning in checked.warnings:
        typer.echo(f"Warning: {warning}")
    for error in checked.errors:
        typer.echo(f"Error: {error}", err=True)
    verdict = "Mend the errors before a run." if checked.errors else "The data can be run."
    typer.echo(f"{_counted(checked.errors, 'error')}, {_counted(checked.warnings, 'warning')}. {verdict}")
    if checked.errors:
        raise typer.Exit(2)


def _counted(problems: list[str], noun: str) -> str:
    return f"1 {noun}" if len(problems) == 1 else f"{len(problems)} {noun}s"


def _problems_with_settings(settings: Settings, manifest: Manifest) -> list[str]:
    """What `run` would refuse, short of fetching weights."""
    from fedmolar.api.preflight import check_settings
    from fedmolar.errors import InputError
    from fedmolar.protocol.plan import StudyPlan

    try:
        if not manifest.cases.empty:
            StudyPlan(settings=settings, sites=tuple(manifest.cases["site"].unique()), workers=("any",)).check()
        check_settings(settings, fetch_weights=False)
    except InputError as error:
        return [str(error)]
    return []


def _counts(manifest: Manifest) -> str:
    from fedmolar.data.checks import count_cases

    counts = count_cases(manifest.cases)
    rows = [["site", "patients", "images", *manifest.classes]]
    rows += [list(map(str, row)) for row in [*counts.itertuples(), ("total", *counts.sum())]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([site.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]) for site, *numbers in rows
    )
