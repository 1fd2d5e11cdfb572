"""How soon a real site asks the server for its next task."""

from __future__ import annotations

IDLE_POLL_SECONDS = 0.5
_FASTEST_POLL_SECONDS = 0.01
_POLLS_PER_SECOND = 100  # From all sites together.
_SHARE_OF_QUIET = 0.2


def poll_seconds(quiet_seconds: float, sites: int) -> float:
    """A fifth of the time since the last task was issued: quick exchanges follow at once, and long rounds are quiet."""
    fastest = max(_FASTEST_POLL_SECONDS, sites / _POLLS_PER_SECOND)
    return min(IDLE_POLL_SECONDS, max(fastest, _SHARE_OF_QUIET * quiet_seconds))
