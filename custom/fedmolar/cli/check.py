"""`fedmolar check`."""

from __future__ import annotations

import typer

from fedmolar.cli.options import Columns, Config, Manifests, Overrides, with_columns


def check(manifests: Manifests, config: Config = "paper", overrides: Overrides = None, columns: Columns = None) -> None:
    """Count a manifest's cases by site and class, and list every problem. Exits 2 if any would stop a run."""
    from fedmolar.api.check import check_study
    from fedmolar.settings.loading import load_settings

    found = check_study(manifests, load_settings(config, with_columns(overrides, columns)))
    manifest, counts = found.manifest, found.counts
    for note in manifest.notes:
        typer.echo(note)
    if not counts.empty:
        rows = [["site", *counts.columns], *counts.itertuples(), ("total", *counts.sum())]
        typer.echo(f"\n{_aligned([list(map(str, row)) for row in rows])}\n")
    if found.power:
        typer.echo(f"{found.power}\n")
    for warning in manifest.warnings:
        typer.echo(f"Warning: {warning}")
    for error in manifest.errors:
        typer.echo(f"Error: {error}", err=True)
    verdict = "Mend the errors before a run." if manifest.errors else "The data can be run."
    typer.echo(f"{_counted(len(manifest.errors), 'error')}, {_counted(len(manifest.warnings), 'warning')}. {verdict}")
    if manifest.errors:
        raise typer.Exit(2)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([site.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]) for site, *numbers in rows
    )
