"""The `fedmolar` command: its subcommands and exit statuses."""

import sys
from typing import Annotated

import typer

from fedmolar import __version__
from fedmolar.cli import (
    agreement,
    analyze,
    check,
    crop,
    demo,
    export,
    finalize,
    jobs,
    keys,
    label,
    locator,
    phantoms,
    poc,
    predict,
    provision,
    report,
    run,
    site,
    submit,
    validate,
)
from fedmolar.cli.interrupts import interruptible
from fedmolar.errors import InputError, RunFailed, is_out_of_memory
from fedmolar.progress import showing

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    *(demo.demo, run.run, report.report, finalize.finalize, jobs.jobs),
    *(locator.locator, crop.crop, label.label, label.merge_labels),
    *(check.check, phantoms.phantoms, predict.predict, validate.validate, export.export),
    *(analyze.analyze, agreement.agreement),
    *(poc.poc, provision.provision, site.site, submit.submit),
):
    app.command()(interruptible()(command))
app.add_typer(keys.keys, name="keys")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Compare local, federated and pooled training of an image classifier, on NVFlare."""


def main() -> None:
    try:
        with showing():
            app()
    except (InputError, RunFailed, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        typer.echo("Error: Out of memory. Close other programs or, on a GPU, choose the device cpu.", err=True)
        sys.exit(1)
