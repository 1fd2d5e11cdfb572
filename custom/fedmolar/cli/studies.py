"""The commands that conduct a study, on this machine or at real sites, and those that take a finished one further."""

from datetime import datetime
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from fedmolar.cli.options import Columns, Config, Manifests, Overrides, Resume, with_columns
from fedmolar.errors import InputError
from fedmolar.imports import slow_imports
from fedmolar.progress import phase, say

_RunOut = Annotated[Path, typer.Option(help="The run folder: new or empty, unless you resume.")]
_NewOut = Annotated[Path, typer.Option(help="A new or empty folder.")]
_Sites = Annotated[
    list[str] | None, typer.Option(help="A site that takes part. Repeatable. Without it, all that are connected.")
]
_AllowImport = Annotated[
    list[str] | None, typer.Option(metavar="MODULE:FUNCTION", help="Run this code of yours, if a model needs it.")
]


def run(
    manifests: Manifests,
    out: _RunOut,
    config: Config = "paper",
    overrides: Overrides = None,
    columns: Columns = None,
    resume: Resume = False,
) -> None:
    """Train every arm on a manifest's sites in NVFlare's simulator, and write the report."""
    from fedmolar.settings import load_settings

    # These two come before the slow imports, so that a slip of the hand is answered at once.
    settings = load_settings(config, with_columns(overrides, columns))
    if missing := [path for path in manifests if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    with slow_imports():
        from fedmolar.api.run import simulate_study

    _show_results(simulate_study(manifests, out, settings, resume).path)


def demo(
    out: Annotated[Path | None, typer.Option(help="The run folder. Without it, a new one under runs/.")] = None,
    config: Config = "demo",
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Run the whole study on eight sites of synthetic phantoms. Needs no data and no download."""
    if resume and out is None:
        raise typer.BadParameter("--resume needs the --out of the run to go on with.")
    run([], out or _new_folder("demo"), config, overrides, resume=resume)


def report(
    run: Annotated[Path, typer.Argument(help="A run folder, a simulator workspace or a downloaded job.")],
    pictures: Annotated[
        bool | None, typer.Option(help="Make Grad-CAM's pictures. Unset, as the run's settings say.")
    ] = None,
    allow_import: _AllowImport = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Ask a new question with an analysis.* setting. Repeatable."),
    ] = None,
    manifest: Annotated[
        list[Path] | None, typer.Option(help="For a new subgroup, where the run's manifest is now. Repeatable.")
    ] = None,
) -> None:
    """Build the tables, figures and report again."""
    with slow_imports():
        from fedmolar.api.report import rebuild_report

    with phase("Reading the run"):
        folder = rebuild_report(run, pictures, allow_import or [], overrides or [], manifest or [])
    _show_results(folder.path)


def finalize(
    run: Annotated[Path, typer.Argument(help="A finished run with split.fold=all.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the model and its card.")],
    manifests: Annotated[
        list[Path] | None, typer.Argument(metavar="[MANIFEST]...", help="The data that the run was made from.")
    ] = None,
    kit: Annotated[Path | None, typer.Option(help="The coordinator's kit, if the run was at real sites.")] = None,
    arm: Annotated[str | None, typer.Option(help="Unset, the arm that leads the run's report.")] = None,
    variant: Annotated[str | None, typer.Option(help="Unset, the best on validation data.")] = None,
    overrides: Overrides = None,
    columns: Columns = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the unfinished work in --out.")] = False,
) -> None:
    """After cross-validation, train the one model to use on all the data."""
    reading = with_columns(overrides, columns)
    with slow_imports():
        from fedmolar.api.finalize import CARD_FILE, finalize_study

    model = finalize_study(
        run, manifests or [], out, kit=kit, arm=arm, variant=variant, overrides=reading, resume=resume
    )
    say(f"Model: {model}\nCard: {model.with_name(CARD_FILE)}")


def validate(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL... MANIFEST", help="Safetensors files from runs' models/, then the new cases."),
    ],
    out: _NewOut,
    kit: Annotated[
        Path | None, typer.Option(help="The coordinator's startup kit, to validate at real sites. Name no manifest.")
    ] = None,
    site: _Sites = None,
    overrides: Overrides = None,
    columns: Columns = None,
    allow_import: _AllowImport = None,
    allow_training_images: Annotated[
        bool, typer.Option("--allow-training-images", help="Go on although some of the cases trained a model.")
    ] = False,
) -> None:
    """Report how finished models do on new labelled cases, at their own thresholds and calibration."""
    models = [files[0], *takewhile(lambda file: file.suffix.lower() == ".safetensors", files[1:])]
    if len(models) > 1 and files[0].suffix.lower() != ".safetensors":
        raise InputError(f"Name the model files first, and {files[0]} after them.")
    settings = with_columns(overrides, columns)
    with slow_imports():
        from fedmolar.api.validate import validate as validate_models

    results = validate_models(
        models,
        files[len(models) :] or None,
        out,
        kit=kit,
        sites=site or (),
        settings=settings,
        allow_import=allow_import or (),
        allow_training_images=allow_training_images,
    )
    _show_results(results.path)


def jobs(
    out: _NewOut,
    manifests: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[MANIFEST]...", help="Without one, each site draws its own phantoms."),
    ] = None,
    config: Config = "paper",
    overrides: Overrides = None,
    columns: Columns = None,
    client_per_site: Annotated[
        bool,
        typer.Option("--client-per-site", help="Give each site its own client. Give the simulator as many threads."),
    ] = False,
) -> None:
    """Write one NVFlare job folder for each arm, for `nvflare simulator`."""
    from fedmolar.settings import load_settings

    settings = load_settings(config, with_columns(overrides, columns))
    with slow_imports():
        from fedmolar.api.jobs import write_job_folders

    for folder in write_job_folders(manifests or [], out, settings, client_per_site):
        say(f"Wrote {folder}")


def submit(
    kit: Annotated[Path, typer.Argument(help="The coordinator's startup kit.")],
    out: _RunOut,
    site: _Sites = None,
    config: Config = "paper",
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Run a study on a running federation of real sites, follow it, and write its report."""
    from fedmolar.settings import load_settings

    settings = load_settings(config, overrides or [])
    with slow_imports():
        from fedmolar.api.submit import submit_study

    _show_results(submit_study(kit, out, settings, site or [], resume).path)


def poc(
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Without it, a new one under runs/.")] = None,
    sharing: Annotated[str, typer.Option(help="The sites' level: summaries, histograms or cases.")] = "histograms",
    config: Config = "demo",
    overrides: Overrides = None,
) -> None:
    """Try a real federation on this machine: a server and three phantom sites on loopback, with mutual TLS."""
    from fedmolar.api.poc import run_trial

    _show_results(run_trial(out or _new_folder("poc"), sharing, config, overrides or []).path)


def _new_folder(kind: str) -> Path:
    stamp = f"runs/{kind}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path(stamp if number == 1 else f"{stamp}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def _show_results(path: Path) -> None:
    from fedmolar.reporting.headline import closing_table
    from fedmolar.runs.folder import RunFolder

    folder = RunFolder(path)
    if not folder.read_info().settings.split.holds_out:
        say(f"No case was held out, so there is no report. Models: {folder.models}")
        return
    title, rows = closing_table(folder)
    table = Table(*(Column(name, overflow="fold") for name in rows), title=title, title_justify="left", box=None)
    for row in rows.itertuples(index=False):
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)
    say(f"Report: {path / 'report.html'}")
