"""Showing progress in a terminal, a log or a notebook."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event as Signal
from threading import Thread
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fedmolar.phases import Phase, watching
from fedmolar_analysis.render.side_by_side import DISPLAY_THREAD

if TYPE_CHECKING:
    from fedmolar.runs.progress import Event, Show

_LOOK_SECONDS = 0.2
_QUIET_SECONDS, _MOST_QUIET_SECONDS = 4.0, 60.0
_QUIET_SHARE = 0.1  # Of the time that a phase has taken, so that hours of it do not flood a log.


@contextmanager
def shown_progress(wanted: bool = True) -> Iterator[Show]:
    """A bar in a terminal. Anywhere else a line for each step, and one on stderr after a silence."""
    if not wanted:
        yield lambda event: None
        return
    with watching() as current_phase:
        display = _Display(current_phase)
        with display.bar, _repeating(display.refresh):
            yield display.show


class _Display:
    def __init__(self, current_phase: Callable[[], Phase | None]) -> None:
        self._current_phase, self._has_bar = current_phase, sys.stdout.isatty()
        # A notebook asks for colours, which rich would take to mean that it can redraw a line.
        self._console = Console(markup=False, highlight=False, emoji=False, force_jupyter=False, soft_wrap=True)
        text = TextColumn("{task.description}", markup=False)
        columns = BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), text
        self.bar = Progress(
            *columns, console=self._console, transient=True, auto_refresh=False, disable=not self._has_bar
        )
        self._share, self._step = 0.0, "Starting"
        self._steps_row = self.bar.add_task(self._step, total=1)
        self._phase_row = self.bar.add_task("", total=None, visible=False)
        self._last_event = self._last_line = time.monotonic()

    def show(self, event: Event) -> None:
        self._last_event = self._last_line = time.monotonic()
        if not event.get("is_step"):
            self._console.print(event["text"])
            return
        self._share, self._step = event["done"], event["text"] + _time_left(event["seconds_left"])
        if not self._has_bar:
            self._console.print(f"[{self._share:4.0%}] {self._step}")

    def refresh(self) -> None:
        phase = self._current_phase()
        if self._has_bar:
            self._draw(phase)
        else:
            self._break_silence(phase)

    def _draw(self, phase: Phase | None) -> None:
        """A phase that counts fills the bar, and one that cannot gets the row whose bar pulses."""
        pulses = phase is not None and not phase.total
        share = phase.done / phase.total if phase and phase.total else self._share
        text = str(phase or self._step)
        # At a full bar, rich would stop the clock for good.
        self.bar.update(self._steps_row, completed=min(share, 0.999), description=text, visible=not pulses)
        self.bar.update(self._phase_row, description=text, visible=pulses, refresh=True)

    def _break_silence(self, phase: Phase | None) -> None:
        now = time.monotonic()
        taken = now - (phase.started if phase else self._last_event)
        if now - self._last_line >= max(_QUIET_SECONDS, min(_QUIET_SHARE * taken, _MOST_QUIET_SECONDS)):
            self._last_line = now
            with suppress(OSError):  # A closed pipe is for the command's own output to notice.
                print(f"{phase or 'Still working'} ({taken:.0f} s)", file=sys.stderr, flush=True)


@contextmanager
def _repeating(call: Callable[[], None]) -> Iterator[None]:
    ended = Signal()

    def repeat() -> None:
        while not ended.wait(_LOOK_SECONDS):
            call()

    thread = Thread(target=repeat, name=DISPLAY_THREAD, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f", about {seconds / 60:.0f} min left" if seconds >= 90 else f", about {seconds:.0f} s left"
