"""The one way to tell a user what is going on: `say`, `warn`, and a `phase` around long work.

Code at any depth calls these. They reach the screen within `showing`, as in every command, and elsewhere the log.
"""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_LOOK_SECONDS = 0.2
_QUIET_SECONDS, _MOST_QUIET_SECONDS = 4.0, 60.0
_QUIET_SHARE = 0.1  # Of the time that a phase has taken, so that hours of it do not flood a log.

_Item = TypeVar("_Item")
logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Phase:
    """A stretch of long work, with its `title` and its `total` of steps, or 0 if they cannot be counted."""

    title: str
    total: int = 0
    done: int = 0
    share: float | None = None  # In place of counted steps, from `say`.
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        return f"{self.title}: {self.done:,} of {self.total:,}" if self.total else self.title


def say(text: str, done: float | None = None) -> None:
    """Show a line of `text`.

    With `done`, the share of the open phase that is finished, it is a step: a terminal shows it on that phase's bar.
    """
    if display := _DISPLAY.get():
        display.say(text, done)
    else:
        logger.info(text)


def warn(text: str) -> None:
    """Show `text` as a warning."""
    if display := _DISPLAY.get():
        display.say(f"Warning: {text}", None)
    else:
        logger.warning(text)


@contextmanager
def phase(title: str, total: int = 0) -> Iterator[Phase]:
    """Name the work of a block, or of a function that this decorates. The innermost phase is shown.

    Args:
        title: What is being done, such as "Reading images".
        total: How many steps it has, if the block counts them in `done` of the Phase that is yielded.
    """
    begun, display = Phase(title, total), _DISPLAY.get()
    with display.during(begun) if display else nullcontext():
        yield begun


def counted(title: str, items: Collection[_Item]) -> Iterator[_Item]:
    """Yield `items`, as the steps of a phase with this `title`."""
    with phase(title, len(items)) as loop:
        for item in items:
            yield item
            loop.done += 1


@contextmanager
def showing(wanted: bool = True) -> Iterator[None]:
    """Put what this thread says on the screen or, unless it is `wanted`, nowhere.

    A terminal gets a bar. A log or a notebook gets a line for each step, and one on stderr after a silence.
    """
    if wanted and _DISPLAY.get():
        yield
        return
    display, ended = _Display(wanted), threading.Event()
    thread = threading.Thread(target=display.keep_refreshing, args=(ended,), name="fedmolar-display")
    token = _DISPLAY.set(display)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        display.bar.stop()
        _DISPLAY.reset(token)


class _Display:
    def __init__(self, wanted: bool) -> None:
        # A notebook asks for colours, which rich would take to mean that it can redraw a line.
        self._console = Console(
            quiet=not wanted, markup=False, highlight=False, emoji=False, force_jupyter=False, soft_wrap=True
        )
        self._has_bar = wanted and sys.stdout.isatty()
        columns = (
            BarColumn(24),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self.bar = Progress(
            *columns, console=self._console, transient=True, auto_refresh=False, disable=not self._has_bar
        )
        # A task cannot lose its total again, so phases that do not count have a row of their own, which pulses.
        self._filling, self._pulsing = (self.bar.add_task("", total=total, visible=False) for total in (1, None))
        self._phases: list[Phase] = []
        self._last_line = time.monotonic()

    def say(self, text: str, done: float | None) -> None:
        self._last_line = time.monotonic()
        if done is not None and self._has_bar and self._phases:
            self._phases[-1].title, self._phases[-1].share = text, done
        else:
            self._console.print(text if done is None else f"[{done:4.0%}] {text}")

    @contextmanager
    def during(self, phase: Phase) -> Iterator[None]:
        self._phases.append(phase)
        self.bar.start()
        try:
            yield
        finally:
            self._phases.remove(phase)
            if not self._phases:
                self.bar.stop()

    def keep_refreshing(self, ended: threading.Event) -> None:
        while not (self._console.quiet or ended.wait(_LOOK_SECONDS)):
            for phase in self._phases[-1:]:
                (self._draw if self._has_bar else self._break_silence)(phase)

    def _draw(self, phase: Phase) -> None:
        share = phase.done / phase.total if phase.total else phase.share
        # At a full bar, rich would stop the clock for good.
        self.bar.update(
            self._filling, completed=min(share or 0, 0.999), description=str(phase), visible=share is not None
        )
        self.bar.update(self._pulsing, description=str(phase), visible=share is None, refresh=True)

    def _break_silence(self, phase: Phase) -> None:
        now = time.monotonic()
        taken = now - phase.started
        if now - self._last_line >= max(_QUIET_SECONDS, min(_QUIET_SHARE * taken, _MOST_QUIET_SECONDS)):
            self._last_line = now
            with suppress(OSError):  # A closed pipe is for the command's own output to notice.
                print(f"{phase} ({taken:.0f} s)", file=sys.stderr, flush=True)


_DISPLAY: ContextVar[_Display | None] = ContextVar("display", default=None)  # Studies in several threads stay apart.
