"""An error's text may name a file or a patient, so a real site keeps the text and sends only the error's kind."""

from __future__ import annotations

import traceback
from datetime import UTC, datetime
from pathlib import Path

_MEMORY_WORDS = ("MemoryError", "out of memory", "can't allocate memory")  # Python's, CUDA's and PyTorch's words.
_OUT_OF_MEMORY = (
    "it ran out of memory. Lower train.batch_size or image.size; in a simulation also run.processes; "
    "on a GPU also run.resident_mb."
)


class SiteFault(Exception):
    """A fault whose text holds nothing of the site's own, and so may be sent to the server."""


def sendable_cause(error: BaseException, simulated: bool) -> str:
    if isinstance(error, SiteFault):
        return str(error)
    if any(words in f"{cause!r}" for cause in (error, error.__cause__) for words in _MEMORY_WORDS):
        return _OUT_OF_MEMORY
    kind = type(error).__name__
    return f"{kind}: {error}" if simulated else f"{kind}. The site has the details in its errors.log."


def keep_details(error: BaseException, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "errors.log").open("a", encoding="utf-8") as log:
        print(datetime.now(UTC).isoformat(timespec="seconds"), file=log)
        traceback.print_exception(error, file=log)
