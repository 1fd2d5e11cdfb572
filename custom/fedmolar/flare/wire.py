"""Packets as NVFlare messages. Weights travel as DXO, so that NVFlare's filters apply to them."""

from __future__ import annotations

from nvflare.apis.dxo import DXO, DataKind, from_shareable
from nvflare.apis.shareable import Shareable

from fedmolar.protocol.federation import Packet

ALIVE_EVENT = "fedmolar.alive"
_RECORD = "fedmolar"


def pack(packet: Packet, kind: str = DataKind.WEIGHTS) -> Shareable:
    kind = kind if packet.arrays else DataKind.APP_DEFINED
    return DXO(kind, data=dict(packet.arrays), meta={_RECORD: packet.record}).to_shareable()


def unpack(shareable: Shareable) -> Packet:
    dxo = from_shareable(shareable)
    return Packet(dxo.get_meta_prop(_RECORD), dxo.data)
