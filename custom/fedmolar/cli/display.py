"""Live progress and the closing table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Event, Show

if TYPE_CHECKING:
    import pandas as pd


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


@contextmanager
def live_progress() -> Iterator[Show]:
    """A bar in a terminal, and a line for each step in a log."""
    console = _console()
    columns = BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)

        def show(event: Event) -> None:
            if not event.get("is_step"):
                console.print(event["text"], soft_wrap=True)
                return
            text = event["text"] + _time_left(event["seconds_left"])
            bar.update(task, completed=event["done"], description=text)
            if not console.is_terminal:
                console.print(f"[{event['done']:4.0%}] {text}", soft_wrap=True)

        yield show


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f", about {seconds / 60:.0f} min left" if seconds >= 90 else f", about {seconds:.0f} s left"


def show_results(run: RunFolder) -> None:
    from fedmolar.reporting.headline import closing_table

    console = _console()
    if not run.read_info().settings.split.holds_out:
        console.print(f"No case was held out, so there is no report. Models: {run.models}", soft_wrap=True)
        return
    title, rows = closing_table(run)
    console.print(_table(title, rows))
    console.print(f"Report: {run.path / 'report.html'}", soft_wrap=True)


def _table(title: str, rows: pd.DataFrame) -> Table:
    table = Table(*(Column(name, overflow="fold") for name in rows), title=title, title_justify="left", box=None)
    for row in rows.itertuples(index=False):
        table.add_row(*row)
    return table
