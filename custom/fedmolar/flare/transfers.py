"""NVFlare's settings for moving weights over a slow link."""

from __future__ import annotations

_PIECE_BYTES = 256 * 1024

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
