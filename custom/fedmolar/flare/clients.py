"""Which NVFlare clients are free, and which are still alive."""

from __future__ import annotations

import gc
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from subprocess import Popen
from threading import Condition, Lock

from fedmolar.processes import describe_exit

_POLL_SECONDS = 0.2
_LIKELY_CAUSES: dict[int, str] = {
    signal.SIGKILL: " The system does that when memory runs out; if it did, lower run.processes or train.batch_size.",
    signal.SIGBUS: " That happens when a mapped file is cut short or its disk is full; check run.cache and TMPDIR.",
}


class Clients:
    """The clients with these `names`. Each is given one task at a time, and tasks take their turns as they came."""

    def __init__(self, names: Sequence[str]) -> None:
        self._busy: set[str] = set()
        self._queues: dict[tuple[str, ...], Lock] = defaultdict(Lock)  # Only a queue's first task looks for a client.
        self._changed = Condition()
        self._heard = dict.fromkeys(names, time.monotonic())
        self.lost: dict[str, str] = {}  # Why each lost client counts as lost.
        self.retired: set[str] = set()

    def heard_from(self, client: str) -> None:
        """Note a sign of life from `client`."""
        if client in self._heard:
            self._heard[client] = time.monotonic()
            self.lost.pop(client, None)

    def retire(self, client: str) -> int | None:
        """Give `client` no more tasks, and return how many are left. None if it is the last, which stays."""
        with self._changed:
            if not (others := self._heard.keys() - {client} - self._gone):
                return None
            self.retired.add(client)
            return len(others)

    @property
    def _gone(self) -> set[str]:
        return {*self.lost, *self.retired}

    def silent_seconds(self, client: str | None = None) -> float:
        """Return the time since `client` was last heard from, or since any was."""
        return time.monotonic() - (self._heard[client] if client else max(self._heard.values()))

    @contextmanager
    def reserve(self, candidates: Sequence[str], check: Callable[[], None]) -> Iterator[str | None]:
        """Hold one of `candidates`, or None if all are lost. `check` is called while waiting, and may raise."""
        with self._queues[tuple(candidates)], self._changed:
            while (left := set(candidates) - self._gone) and left <= self._busy:
                check()
                self._changed.wait(_POLL_SECONDS)
            self._busy |= (held := set(sorted(left - self._busy)[:1]))
        try:
            yield min(held, default=None)
        finally:
            with self._changed:
                self._busy -= held
                self._changed.notify_all()


class SimulatorProcesses:
    """The simulator does not tell a controller that a client's process died, but this very process started it."""

    def __init__(self) -> None:
        self._known: dict[str, Popen[bytes]] = {}

    def death_of(self, client: str) -> str | None:
        """Return what was seen, if a process of `client` has ended and none runs now."""
        if client not in self._known or self._known[client].poll() is not None:
            # The simulator collects a child's exit status at once, and only its own Popen object keeps it.
            for process in gc.get_referrers(Popen):
                command = process.args if type(process) is Popen and getattr(process, "pid", None) else None
                is_its = isinstance(command, list) and ("--client", client) in pairwise(command)
                if is_its and (client not in self._known or process.poll() is None):
                    self._known[client] = process
        if client not in self._known or (status := self._known[client].poll()) is None:
            return None
        return f"lost its process, which {describe_exit(status)}.{_LIKELY_CAUSES.get(-status, '')}"
