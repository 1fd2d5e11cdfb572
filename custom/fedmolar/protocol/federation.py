"""The server's way to the sites, and what it means for a site to fail."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from fedmolar.models.tensor_files import Arrays
from fedmolar_analysis.roles import POOLED


class Packet(NamedTuple):
    """A message as it travels: JSON, and arrays beside it."""

    record: Any
    arrays: Arrays


class SiteFailure(Exception):
    """A site raised, died, fell silent or sent something unusable."""

    def __init__(self, sites: Sequence[str], cause: str, status: str = "missing") -> None:
        who = "The pooled site of centralized learning" if list(sites) == [POOLED] else f"Site {', '.join(sites)}"
        super().__init__(f"{who} {cause}")
        self.sites, self.cause, self.status = list(sites), cause, status


class Federation(Protocol):
    def exchange(self, task: str, sites: Sequence[str], packet: Packet) -> Packet:
        """Hand the packet to a client that answers for these sites, and wait for its answer or raise SiteFailure.

        Many threads may do so at once.
        """

    def log_scalars(self, run: str, figures: dict[str, float], step: int) -> None: ...

    def stop(self) -> None:
        """Make every waiting and later `exchange` raise."""
