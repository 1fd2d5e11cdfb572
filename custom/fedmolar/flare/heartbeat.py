"""Signs of life from a working site, by which the server tells a long task from a hung one."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey
from nvflare.fuel.f3.cellnet.fqcn import FQCN
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.streaming.stream_const import StreamHeaderKey

_BEAT_SECONDS = 2
_BUSY_CPU_SECONDS = 0.1  # Well above what NVFlare's own threads use between two beats.
_BULK_BYTES = 64 * 1024  # Well above the messages that NVFlare sends by itself, which go on while a site hangs.


@contextmanager
def heartbeat(beat: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Call `beat` regularly, while the yielded function is being called or the process computes, as in an import.

    Once a GPU is open only the calls count, since waiting for a hung one keeps a processor busy.
    """
    ended, progressed = Event(), Event()

    def watch() -> None:
        cpu_seconds = time.process_time()
        while not ended.wait(_BEAT_SECONDS):
            on_gpu = getattr(sys.modules.get("torch.cuda"), "is_initialized", bool)()  # Without importing it.
            if progressed.is_set() or (not on_gpu and time.process_time() - cpu_seconds > _BUSY_CPU_SECONDS):
                beat()
            progressed.clear()
            cpu_seconds = time.process_time()

    Thread(target=watch, daemon=True).start()
    try:
        yield progressed.set
    finally:
        ended.set()


def watch_transfers(server: Cell, heard_from: Callable[[str], None]) -> None:
    """Call `heard_from` with a site's name for each piece of a large message between it and the `server`."""

    def notice(message: Message) -> None:
        position = max(message.get_header(StreamHeaderKey.OFFSET, 0), message.get_header(StreamHeaderKey.SIZE, 0))
        sender = FQCN.split(message.get_header(MessageHeaderKey.ORIGIN))  # It ends in the site's name and the job's.
        if position >= _BULK_BYTES and len(sender) > 1:
            heard_from(sender[-2])

    # For any narrower channel, NVFlare would call this filter in place of the one that authenticates messages.
    server.core_cell.add_incoming_filter(channel="*", topic="*", cb=notice)
