"""Long work says what it is doing and how far it has come. It prints nothing: whoever is watching decides that."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(eq=False)
class Phase:
    title: str
    total: int = 0  # 0 if its steps cannot be counted.
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def advance(self, steps: int = 1) -> None:
        self.done += steps

    def __str__(self) -> str:
        return f"{self.title}: {self.done:,} of {self.total:,}" if self.total else self.title


_OPEN: ContextVar[list[Phase]] = ContextVar("phases")  # So that studies in several threads keep theirs apart.


@contextmanager
def phase(title: str, total: int = 0) -> Iterator[Phase]:
    stack, begun = _OPEN.get([]), Phase(title, total)
    stack.append(begun)
    try:
        yield begun
    finally:
        stack.remove(begun)


def counted(title: str, items: Collection[Item]) -> Iterator[Item]:
    """A loop as a phase."""
    with phase(title, len(items)) as loop:
        for item in items:
            yield item
            loop.advance()


@contextmanager
def watching() -> Iterator[Callable[[], Phase | None]]:
    """A function, for any thread to call, that gives the innermost phase that this thread is in."""
    stack: list[Phase] = []
    token = _OPEN.set(stack)
    try:
        yield lambda: next(iter(stack[-1:]), None)
    finally:
        _OPEN.reset(token)
