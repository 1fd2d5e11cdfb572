"""Writing files on several cores.

Matplotlib holds Python's lock, so threads gain nothing, and a fresh process spends longer on imports than on a figure.
A forked process has the figures already. Forking is safe only on Linux, and only if no other thread can hold a lock
that the jobs need. Elsewhere, as in a notebook, they run one after another.
"""

from __future__ import annotations

import gc
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

DISPLAY_THREAD = "fedmolar-display"  # The name for a thread that only prints, and so is no bar to forking.
_MOST_PROCESSES = 4
_TICKET = 2  # Bytes for a job's number.
_MOST_TICKETS = 2048  # These fit the smallest pipe.


def side_by_side(jobs: Sequence[Callable[[], object]]) -> None:
    """Run jobs whose only effect is to write files, and which may be repeated.

    If another process fails, this one does the work again, so that an error is raised here.
    """
    done: set[int] = set()
    if (others := min(_usable_cores(), _MOST_PROCESSES, len(jobs)) - 1) > 0:
        done = _shared(jobs[:_MOST_TICKETS], others)
    for number, job in enumerate(jobs):
        if number not in done:
            job()


def _usable_cores() -> int:
    alone = sum(thread.name != DISPLAY_THREAD for thread in threading.enumerate()) == 1
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" and alone else 1


def _shared(jobs: Sequence[Callable[[], object]], others: int) -> set[int]:
    """The numbers of the jobs that are known to be done. Each process takes the next number from one pipe."""
    queue, entry = os.pipe()
    os.write(entry, b"".join(number.to_bytes(_TICKET, "big") for number in range(len(jobs))))
    os.close(entry)
    children, own = [], set()
    try:
        with suppress(OSError):  # No room for another process.
            for _ in range(others):
                children.append(_fork(jobs, queue))
        for number in _tickets(queue):
            jobs[number]()
            own.add(number)
    finally:
        os.read(queue, _TICKET * len(jobs))  # After an error, the others start nothing new.
        os.close(queue)
        succeeded = [_succeeded(child) for child in children]
    return set(range(len(jobs))) if all(succeeded) else own


def _tickets(queue: int) -> Iterator[int]:
    while ticket := os.read(queue, _TICKET):
        yield int.from_bytes(ticket, "big")


def _fork(jobs: Sequence[Callable[[], object]], queue: int) -> int:
    with warnings.catch_warnings():
        # Python also counts the idle threads of BLAS and PyTorch, which drawing does not use.
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        if child := os.fork():
            return child
    try:
        gc.disable()  # The garbage is the parent's to free: it may hold files, or memory on a GPU.
        # The display's thread may have held the streams' locks, which nobody here would release.
        logging.disable()
        warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}\n")
        for number in _tickets(queue):
            jobs[number]()
        os._exit(0)
    finally:
        os._exit(1)


def _say(text: str) -> None:
    os.write(2, text.encode(errors="replace"))


def _succeeded(child: int) -> bool:
    try:
        return os.waitpid(child, 0)[1] == 0
    except ChildProcessError:  # A program that ignores SIGCHLD gets no status.
        return False
