"""Live progress and the closing table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Column, Table

from fedmolar.progress import phase, say

if TYPE_CHECKING:
    import pandas as pd

    from fedmolar.runs.folder import RunFolder
    from fedmolar.runs.progress import Show


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


@contextmanager
def live_progress() -> Iterator[Show]:
    """Around a workflow that takes long, and that Ctrl-C or `kill` must be able to stop in good order."""
    yield lambda event: say(event["text"], event.get("done"))


@contextmanager
def working(title: str) -> Iterator[None]:
    """Around work that prints nothing itself. The phases within it are shown, and `title` between them."""
    with phase(title):
        yield


def show_results(run: RunFolder) -> None:
    from fedmolar.reporting.headline import closing_table

    console = _console()
    if run.info_file.exists() and not run.read_info().settings.split.holds_out:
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
