"""Signs of life from a working site, by which the server tells a long task from a hung one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

_BEAT_SECONDS = 2
_BUSY_CPU_SECONDS = 0.1  # Well above what NVFlare's own threads use between two beats.


@contextmanager
def heartbeat(beat: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Beats while the yielded function is being called or the process computes, as in an import or a report."""
    ended, progressed = Event(), Event()

    def watch() -> None:
        cpu_seconds = time.process_time()
        while not ended.wait(_BEAT_SECONDS):
            if progressed.is_set() or time.process_time() - cpu_seconds > _BUSY_CPU_SECONDS:
                beat()
            progressed.clear()
            cpu_seconds = time.process_time()

    Thread(target=watch, daemon=True).start()
    try:
        yield progressed.set
    finally:
        ended.set()
