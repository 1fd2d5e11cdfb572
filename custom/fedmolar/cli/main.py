"""The `fedmolar` command: its subcommands and exit statuses."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fedmolar import __version__
from fedmolar.cli import from_tables, labelling, models, preparing, real_sites, studies
from fedmolar.errors import InputError, RunFailed, RunInterrupted, is_out_of_memory
from fedmolar.progress import showing

_GROUPS: dict[str, list[Any]] = {
    "Preparing data": [
        preparing.crop,
        preparing.locator,
        labelling.label,
        labelling.merge_labels,
        labelling.review,
        from_tables.agreement,
        preparing.phantoms,
        preparing.check,
    ],
    "Studying": [studies.demo, studies.run, studies.report, studies.finalize, from_tables.analyze, studies.jobs],
    "Using a model": [models.predict, studies.validate, models.export],
    "Real sites": [studies.poc, real_sites.provision, real_sites.keys, real_sites.site, studies.submit, studies.status],
}


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands by what a person is doing. Typer does so only in boxes, which take long to load."""
        for title in _GROUPS:
            own = {
                name: command
                for name, command in self.commands.items()
                if getattr(command, "rich_help_panel", "") == title
            }
            with formatter.section(title):
                formatter.write_dl([(name.ljust(12), command.get_short_help_str(200)) for name, command in own.items()])

    def invoke(self, ctx: Any) -> Any:
        """Run the command that `ctx` names, with its progress on the screen."""
        with _interruptible(), showing():
            return super().invoke(ctx)


@contextmanager
def _interruptible() -> Iterator[None]:
    """`kill` ends a command in good order, as Ctrl-C does. SIGINT too: a shell's background commands ignore it."""
    previous = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except RunInterrupted:
        raise RunFailed("Interrupted. Repeat the command with --resume to go on.") from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for _title, _commands in _GROUPS.items():
    for _command in _commands:
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name="keys", rich_help_panel=_title)
        else:
            app.command(rich_help_panel=_title)(_command)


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
    """Run the command line. Bad input exits with status 2, and a failure with 1."""
    try:
        app()
    except (InputError, RunFailed, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        typer.echo("Error: Out of memory. Close other programs or, on a GPU, choose the device cpu.", err=True)
        sys.exit(1)
