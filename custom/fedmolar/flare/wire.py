"""What the server and the sites both take from NVFlare: its messages, and what its context says of a job."""

from __future__ import annotations

from pathlib import Path

from nvflare.apis.dxo import DXO, DataKind, from_shareable
from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable

from fedmolar.protocol.envelopes import Packet

ALIVE_EVENT = "fedmolar.alive"
RECORD = "fedmolar"


def pack(packet: Packet, kind: str = DataKind.WEIGHTS) -> Shareable:
    """Return `packet` as a message. Its arrays travel as a DXO of this `kind`, so that NVFlare's filters apply."""
    kind = kind if packet.arrays else DataKind.APP_DEFINED
    return DXO(kind, data=dict(packet.arrays), meta={RECORD: packet.record}).to_shareable()


def unpack(shareable: Shareable) -> Packet:
    """Return the packet in the message `shareable`."""
    dxo = from_shareable(shareable)
    return Packet(dxo.get_meta_prop(RECORD), dxo.data)


def is_simulated(fl_ctx: FLContext) -> bool:
    """Return whether `fl_ctx` is that of a simulated client."""
    return bool(fl_ctx.get_prop(FLContextKey.SIMULATE_MODE))


def workspace(fl_ctx: FLContext) -> Path:
    """Return the root folder of the host of `fl_ctx`, which for a real one is its kit."""
    return Path(fl_ctx.get_engine().get_workspace().get_root_dir()).resolve()


def app_folder(fl_ctx: FLContext) -> Path:
    """Return where the job of `fl_ctx` was deployed."""
    return Path(fl_ctx.get_prop(FLContextKey.APP_ROOT))
