"""Moved to `fedmolar.progress`."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedmolar.progress import say, showing
from fedmolar.runs.progress import Show


@contextmanager
def shown_progress(wanted: bool = True) -> Iterator[Show]:
    with showing(wanted):
        yield lambda event: say(event["text"], event.get("done"))
