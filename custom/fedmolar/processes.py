"""Child processes that never outlive the command that started them, even if it is killed."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psutil

_WATCH_SECONDS = 0.2
_REFRESH_SECONDS = 1
_SIGNAL_STATUS = 128  # The keeper exits as a shell does: with this plus the signal that ended its command.


def describe_exit(returncode: int) -> str:
    """Return how a process with this `returncode` ended, in words that follow its name."""
    if returncode >= 0:
        return f"exited with status {returncode}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was ended by {names.get(-returncode, f'signal {-returncode}')}"


class Supervised(AbstractContextManager["Supervised"]):
    """Runs a command under a keeper process, which ends the command's whole family when our pipe to it closes.

    Args:
        command: The program and its arguments.
        log: The file to which its output is added.
        cwd: Its working folder.
        env: Variables to add to its environment.
    """

    def __init__(self, command: Sequence[str], log: Path, cwd: Path, env: Mapping[str, str] | None = None) -> None:
        with log.open("ab") as output:
            self._keeper = subprocess.Popen(
                [sys.executable, "-m", __name__, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env=os.environ | dict(env or {}),
                start_new_session=True,  # Ctrl-C is ours to handle.
            )
        self._family = _Family(self._keeper.pid)

    @property
    def running(self) -> bool:
        """Whether the command has yet to end."""
        self._family.watch()
        return self._keeper.poll() is None

    @property
    def ending(self) -> str:
        """How the command ended, once it is no longer running."""
        status = self._keeper.wait()
        return describe_exit(_SIGNAL_STATUS - status if status - _SIGNAL_STATUS in signal.valid_signals() else status)

    def wait(self, seconds: float) -> None:
        """Wait until the command ends, or for so many `seconds`."""
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(seconds)

    def __exit__(self, *_: object) -> None:
        """End the command and every process that it started."""
        self._family.refresh()
        assert self._keeper.stdin is not None
        self._keeper.stdin.close()
        self.wait(10)
        self._family.kill()  # In case the keeper itself was killed.
        self._keeper.kill()
        self._keeper.wait()


class _Family:
    """Every descendant seen so far. NVFlare puts its processes in sessions of their own, so no one signal ends them."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._members: set[psutil.Process] = set()
        self._looked = 0.0

    def watch(self) -> None:
        """Refresh, but not so often that reading the process table takes time from training."""
        if time.monotonic() - self._looked > _REFRESH_SECONDS:
            self._looked = time.monotonic()
            self.refresh()

    def refresh(self) -> None:
        self._members = {member for member in self._members if member.is_running()}
        with suppress(psutil.Error):
            self._members.update(self._root.children(recursive=True))

    def kill(self) -> None:
        # Frozen first, so that none starts another process while the rest are being killed.
        for end in (psutil.Process.suspend, psutil.Process.suspend, psutil.Process.kill):
            self.refresh()
            for member in self._members:
                with suppress(psutil.Error):
                    end(member)


def _keep(command: Sequence[str]) -> int:
    family = _Family(os.getpid())
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    # Nothing is ever written to the pipe, so it becomes readable only by closing.
    while child.poll() is None and not any(select.select([sys.stdin], [], [], _WATCH_SECONDS)):
        family.watch()
    family.kill()
    status = child.wait()
    return status if status >= 0 else _SIGNAL_STATUS - status


if __name__ == "__main__":
    sys.exit(_keep(sys.argv[1:]))
