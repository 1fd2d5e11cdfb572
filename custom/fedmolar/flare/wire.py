"""Requests and answers as NVFlare messages. Weights travel as DXO, so that NVFlare's filters apply to them."""

from __future__ import annotations

from typing import Any

from nvflare.apis.dxo import DXO, DataKind, from_shareable
from nvflare.apis.shareable import Shareable

from fedmolar.models.tensor_files import Arrays

ALIVE_EVENT = "fedmolar.alive"
_RECORD = "fedmolar"


def pack(record: Any, arrays: Arrays | None = None, kind: str = DataKind.WEIGHTS) -> Shareable:
    return DXO(kind if arrays else DataKind.APP_DEFINED, data=dict(arrays or {}), meta={_RECORD: record}).to_shareable()


def unpack(shareable: Shareable) -> tuple[Any, Arrays]:
    dxo = from_shareable(shareable)
    return dxo.get_meta_prop(_RECORD), dxo.data
