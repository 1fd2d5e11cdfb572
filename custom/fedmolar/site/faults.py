"""What the server is told when a task fails.

An error's text may name a file or a patient, so a real site keeps the text and sends only the error's kind.
"""

from __future__ import annotations

import errno
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from fedmolar.data.images.reading import ChangedImage
from fedmolar.errors import InputError, is_out_of_memory
from fedmolar.protocol.envelopes import OUT_OF_MEMORY, OtherVersion


class SiteFault(Exception):
    """A fault whose text holds nothing of the site's own, and so may be sent to the server."""


def sendable_cause(error: BaseException, simulated: bool) -> str:
    if isinstance(error, SiteFault | OtherVersion):
        return str(error)
    causes = [cause for cause in (error, error.__cause__) if cause]
    if any(map(is_out_of_memory, causes)):
        return OUT_OF_MEMORY
    details = f": {error}" if simulated else ". The site has the details in its errors.log."
    if any(isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT) for cause in causes):
        return f"disk full{details}"
    if isinstance(error, ChangedImage):
        return f"an image has changed since it was checked{details}"
    if isinstance(error, InputError):
        return f"its data or settings cannot be used{details}"
    return f"{type(error).__name__}{details}"


def keep_details(error: BaseException, folder: Path) -> None:
    with suppress(OSError):  # The fault may be that the folder cannot be written, and must still be reported.
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "errors.log").open("a", encoding="utf-8") as log:
            print(datetime.now(UTC).isoformat(timespec="seconds"), file=log)
            traceback.print_exception(error, file=log)
