"""The commands that conduct a study, on this machine or at real sites, and those that take a finished one further."""

import re
import sys
from datetime import datetime
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from fedmolar.cli.options import Columns, Config, Manifests, Overrides, Resume, with_columns
from fedmolar.errors import InputError, RunFailed
from fedmolar.imports import slow_imports
from fedmolar.progress import say

_POC_COHORT = ["phantoms.sites=3", "phantoms.scale=1"]
_CoordinatorKit = Annotated[Path, typer.Argument(help="The coordinator's startup kit.")]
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

    _show_results(rebuild_report(run, pictures, allow_import or [], overrides or [], manifest or []).path)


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
    """After cross-validation, train an arm on all the data. For heads without an epsilon, `run` has done so."""
    reading = with_columns(overrides, columns)
    with slow_imports():
        from fedmolar.api.finalize import finalize_study

    model = finalize_study(
        run, manifests or [], out, kit=kit, arm=arm, variant=variant, overrides=reading, resume=resume
    )
    say(f"Model: {model}\nCard: {model.with_name('model-card.md')}")


def validate(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL... MANIFEST", help="Model files, such as model.safetensors, then the new cases."),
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

    write_job_folders(manifests or [], out, settings, client_per_site)


def submit(
    kit: _CoordinatorKit,
    out: _RunOut,
    site: _Sites = None,
    config: Annotated[
        str | None,
        typer.Option(metavar="PRESET|FILE", help="Unset, private; with --resume, the settings that the study has."),
    ] = None,
    overrides: Overrides = None,
    cases: Annotated[
        str | None,
        typer.Option(
            metavar="N,N,...",
            help="Roughly how many cases each site has, to be told first what the study can show. A terminal asks.",
        ),
    ] = None,
    resume: Resume = False,
) -> None:
    """Run a study at the real sites of a running federation once they approve it, and write its report."""
    from fedmolar.runs.folder import RunFolder
    from fedmolar.settings.loading import amended, load_settings

    resumed = resume and RunFolder(out).info_file.exists()
    if resumed and config is None:
        settings = amended(RunFolder(out).read_info().settings, overrides)
    else:
        settings = load_settings(config or "private", overrides)
    if cases is None and not resumed and sys.stdin.isatty():
        cases = typer.prompt(
            "Roughly how many cases has each site (as in 400,250,900; Enter skips)", "", show_default=False
        )
    if cases and not re.fullmatch(r"( *[1-9]\d{0,6} *(,|$))+", cases):
        raise InputError(f"--cases takes one whole number for each site, as in 400,250,900, but got {cases}.")
    with slow_imports():
        from fedmolar.api.forecast import announce
        from fedmolar.api.submit import submit_study

    announce(settings, [int(size) for size in re.findall(r"\d+", cases or "")])
    _show_results(submit_study(kit, out, settings, site or [], resume).path)


def status(
    kit: _CoordinatorKit,
    job: Annotated[str, typer.Argument(help="The start of one job's id.", show_default=False)] = "",
    abort: Annotated[bool, typer.Option("--abort", help="End that job, or the only one that is running.")] = False,
) -> None:
    """As the coordinator, see the connected sites, the newest jobs and the approvals that they wait for."""
    from fedmolar.deploy.admin import JobState, connect

    with connect(kit) as admin:
        say(f"Connected sites: {', '.join(admin.connected_sites()) or 'none'}.")
        listed = admin.jobs(job)
        say("\n".join(f"{name}  {line}" for name, (_, line) in listed.items()) or "There are no jobs.")
        if not abort:
            return
        if len(active := [name for name, (state, _) in listed.items() if state is JobState.ACTIVE]) != 1:
            raise InputError(f"--abort ends one job, but {len(active)} are unfinished. Name one by its id, after KIT.")
        if not admin.abort(active[0]):
            raise RunFailed(f"The server did not abort job {active[0]}.")
    say(f"Aborted job {active[0]}. `fedmolar submit --resume` goes on with its study.")


def poc(
    manifests: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[MANIFEST]...", help="Each of its sites gets a kit. Without one, three phantom sites."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Without it, a new one under runs/.")] = None,
    sharing: Annotated[
        str | None,
        typer.Option(help="The sites' level. Unset, summaries as in a real kit; without a manifest, histograms."),
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="PRESET|FILE", help="Unset, private as in submit; without a manifest, demo.")
    ] = None,
    overrides: Overrides = None,
    columns: Columns = None,
) -> None:
    """Rehearse a study at real sites on this machine: a server and a kit for each site on loopback, with mutual TLS."""
    from fedmolar.api.poc import rehearse
    from fedmolar.settings import load_settings

    preset, level, cohort = ("private", "summaries", []) if manifests else ("demo", "histograms", _POC_COHORT)
    settings = load_settings(config or preset, [*cohort, *with_columns(overrides, columns)])
    _show_results(rehearse(manifests or [], out or _new_folder("poc"), settings, sharing or level).path)


def _new_folder(kind: str) -> Path:
    stamp = f"runs/{kind}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path(stamp if number == 1 else f"{stamp}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def _show_results(path: Path) -> None:
    from fedmolar.reporting.headline import closing_table
    from fedmolar.runs.folder import RunFolder
    from fedmolar.runs.model_files import read_model_info

    folder = RunFolder(path)
    if folder.model_file.exists():
        cut_off = read_model_info(folder.model_file).threshold_probability
        threshold = "no threshold" if cut_off is None else f"its threshold at a probability of {cut_off:.3g}"
        say(f"The model to use, with {threshold}: {folder.model_file}")
    if not folder.read_info().settings.split.holds_out:
        say(f"No case was held out, so there is no report. Models: {folder.models}")
        return
    title, rows = closing_table(folder)
    if rows.empty:
        raise RunFailed(f"The study gave no test result. {path / 'report.html'} says why.")
    table = Table(*(Column(name, overflow="fold") for name in rows), title=title, title_justify="left", box=None)
    for row in rows.itertuples(index=False):
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)
    say(f"Report: {path / 'report.html'}")
