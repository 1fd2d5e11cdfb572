"""Moved to `fedmolar.progress`."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedmolar.progress import showing


@contextmanager
def shown_progress(wanted: bool = True) -> Iterator[None]:
    with showing(wanted):
        yield
