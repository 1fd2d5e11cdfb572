"""Showing progress in a terminal, a log or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fedmolar.runs.progress import Event, Show


@contextmanager
def shown_progress(wanted: bool = True) -> Iterator[Show]:
    """A bar in a terminal, and a line for each step anywhere else."""
    # A notebook asks for colours, which rich would take to mean that it can redraw a line.
    console = Console(markup=False, highlight=False, emoji=False, force_jupyter=False, quiet=not wanted)
    has_bar = wanted and sys.stdout.isatty()
    columns = BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not has_bar) as bar:
        task = bar.add_task("Starting", total=1)

        def show(event: Event) -> None:
            if not event.get("is_step"):
                console.print(event["text"], soft_wrap=True)
                return
            text = event["text"] + _time_left(event["seconds_left"])
            bar.update(task, completed=event["done"], description=text)
            if not has_bar:
                console.print(f"[{event['done']:4.0%}] {text}", soft_wrap=True)

        yield show


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f", about {seconds / 60:.0f} min left" if seconds >= 90 else f", about {seconds:.0f} s left"
