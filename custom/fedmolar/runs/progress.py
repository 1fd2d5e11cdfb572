"""The running study's `run.json` and its progress lines, kept up to date from many threads."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from fedmolar.progress import say
from fedmolar.protocol.messages import ComputeCost
from fedmolar.runs.folder import RunFolder, RunInfo


class Progress:
    """Keeps `info` written in `run`, and the lines said so far in `events`: each a `number`, `text` and `done`."""

    def __init__(self, run: RunFolder, info: RunInfo) -> None:
        self._run, self.info = run, info
        self._lock = Lock()
        self._work_total = self._work_done = 0.0
        self._first_work: tuple[float, float] | None = None
        self.events: list[dict[str, Any]] = []

    @contextmanager
    def updating(self) -> Iterator[RunInfo]:
        """Yield the run's info for a change, and write it afterwards."""
        with self._lock:
            yield self.info
            self._run.write_info(self.info)

    def plan(self, work_total: float, work_done: float) -> None:
        """Set how much work there is, and how much an earlier job has done, in any one unit."""
        self._work_total, self._work_done = work_total, work_done

    def say(self, text: str, work: float = 0) -> None:
        """Say `text` to the command that follows the job. With `work` that has just been done, it is a step."""
        with self._lock:
            self._work_done += work
            if work and not self._first_work:
                self._first_work = (time.monotonic(), self._work_done)  # The first task also pays for start-up.
            done = min(self._work_done / self._work_total, 1) if self._work_total else 0
            event: dict[str, Any] = {
                "number": len(self.events),
                "text": text + self._time_left() if work else text,
                "done": done if work else None,
            }
            self.events.append(event)
            with self._run.progress_file.open("a", encoding="utf-8") as lines:
                lines.write(json.dumps(event) + "\n")
        say(event["text"], event["done"])

    def warn(self, text: str, detail: str = "") -> None:
        """Record an incident for the report, once. Its `detail` is only shown, so it alone may name a file."""
        self._warn_once(self.info.incidents, text, detail)

    def caution(self, text: str) -> None:
        """Warn of a doubt about the results themselves, which the report's first screen spells out."""
        self._warn_once(self.info.cautions, text)

    def _warn_once(self, known: list[str], text: str, detail: str = "") -> None:
        with self.updating():
            if text in known:
                return
            known.append(text)
        self.say(f"Warning: {text} {detail}".strip())

    def note_cost(self, site: str, cost: ComputeCost) -> None:
        """Record the hardware of `site`, and any trouble with it, from the `cost` of one of its answers."""
        with self._lock:
            if cost.device and (known := self.info.sites.get(site)):
                known.device, known.precision, known.threads = cost.device, cost.precision, cost.threads
        if cost.lost_gpu:
            self.warn(f"Site {site} cannot use its GPU, and computes on its CPU. Its log and `fedmolar site` say why.")
        if cost.graph_failed:
            self.warn(f"Site {site} could not capture its training step as a CUDA graph, and ran it eagerly.")

    def _time_left(self) -> str:
        if not self._first_work or self._work_done == self._first_work[1]:
            return ""
        since, done_then = self._first_work
        left = max(self._work_total - self._work_done, 0) * (time.monotonic() - since) / (self._work_done - done_then)
        return f", about {left / 60:.0f} min left" if left >= 90 else f", about {left:.0f} s left"
