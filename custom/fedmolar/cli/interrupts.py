"""Ctrl-C and `kill` for the commands that have a run folder to leave in order."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from fedmolar.errors import RunFailed, RunInterrupted


@contextmanager
def interruptible() -> Iterator[None]:
    # SIGINT too, because a shell starts background commands with it ignored.
    previous = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except RunInterrupted:
        raise RunFailed("Interrupted. Repeat the command with --resume to go on.") from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
