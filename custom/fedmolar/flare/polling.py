"""Moved to `flare.transfers`."""

from fedmolar.flare.transfers import IDLE_POLL_SECONDS, poll_seconds

__all__ = ["IDLE_POLL_SECONDS", "poll_seconds"]
