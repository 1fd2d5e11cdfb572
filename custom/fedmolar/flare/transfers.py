"""NVFlare's settings for the link between server and sites, which may be slow."""

from __future__ import annotations

_PIECE_BYTES = 256 * 1024
IDLE_POLL_SECONDS = 0.5
_FASTEST_POLL_SECONDS = 0.01
_POLLS_PER_SECOND = 100  # From all sites together.
_SHARE_OF_QUIET = 0.2

# A kit's local/comm_config.json. By default NVFlare puts up to 64 MB on the line at once, and sends again every 5 s
# what has not arrived, so a slow link fills with copies. With these, a piece waits behind five others at most.
STREAM_SETTINGS = {
    "streaming_chunk_size": _PIECE_BYTES,
    "streaming_ack_interval": _PIECE_BYTES,
    "streaming_window_size": 4 * _PIECE_BYTES,
    "streaming_retry_wait": 60,
    "streaming_retry_timeout": 90,
    "streaming_ack_progress_timeout": 150,
}

# For a job's configuration. NVFlare's defaults start an upload again after 300 s, and drop a model of which one
# tensor took 600 s, however well the transfer is going. It is `federation.timeout` that notices a dead one.
JOB_TIMEOUTS = {"submit_task_result_timeout": 24 * 3600, "np_min_download_timeout": 3600}


def poll_seconds(quiet_seconds: float, sites: int) -> float:
    """Return how soon each of these `sites` should ask for a task, `quiet_seconds` after the last one was issued.

    It is a fifth of that time: quick exchanges follow at once, and long rounds are quiet.
    """
    fastest = max(_FASTEST_POLL_SECONDS, sites / _POLLS_PER_SECOND)
    return min(IDLE_POLL_SECONDS, max(fastest, _SHARE_OF_QUIET * quiet_seconds))
