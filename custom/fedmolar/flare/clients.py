"""Which NVFlare clients are free, and which are still alive."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Condition

import psutil

_POLL_SECONDS = 0.2


class Clients:
    """Each client is given one task at a time, and tasks take their turns in the order in which they came."""

    def __init__(self, names: Sequence[str]) -> None:
        self._free = list(names)
        self._waiting: list[tuple[object, Sequence[str]]] = []
        self._changed = Condition()
        self._heard = dict.fromkeys(names, time.monotonic())
        self.lost: dict[str, str] = {}  # Why each lost client counts as lost.

    def heard_from(self, client: str) -> None:
        if client in self._heard:
            self._heard[client] = time.monotonic()
            self.lost.pop(client, None)

    def silent_seconds(self, client: str | None = None) -> float:
        """Of one client, or of all together."""
        return time.monotonic() - (self._heard[client] if client else max(self._heard.values()))

    @contextmanager
    def reserve(self, candidates: Sequence[str], check: Callable[[], None]) -> Iterator[str | None]:
        """One of `candidates`, or None if all are lost. `check` is called while waiting, and may raise."""
        ticket = (object(), candidates)
        with self._changed:
            self._waiting.append(ticket)
            try:
                while (client := self._available(ticket)) is None and not set(candidates) <= set(self.lost):
                    check()
                    self._changed.wait(_POLL_SECONDS)
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()
            if client:
                self._free.remove(client)
        try:
            yield client
        finally:
            with self._changed:
                self._free += [client] if client else []
                self._changed.notify_all()

    def _available(self, ticket: tuple[object, Sequence[str]]) -> str | None:
        ahead = {name for _, names in self._waiting[: self._waiting.index(ticket)] for name in names}
        return next((name for name in self._free if name in ticket[1] and name not in {*ahead, *self.lost}), None)


class SimulatorProcesses:
    """The simulator does not tell a controller that a client's process died, but they are this process's children."""

    def __init__(self) -> None:
        self._known: dict[str, psutil.Process] = {}

    def has_died(self, client: str) -> bool:
        """Whether a process of this client was seen, and none runs now."""
        if client in self._known and _is_running(self._known[client]):
            return False
        for child in psutil.Process().children():
            with suppress(psutil.Error, ValueError):
                command = child.cmdline()
                self._known[command[command.index("--client") + 1]] = child
        return client in self._known and not _is_running(self._known[client])


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
