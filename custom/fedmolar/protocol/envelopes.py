"""From typed requests and replies to packets, and back. Whatever arrives is validated here before it is used."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from fedmolar import __version__
from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.protocol.federation import Packet, SiteFailure
from fedmolar.protocol.tasks import REQUESTS, Reply, ReplyT, Request

OUT_OF_MEMORY = (
    "it ran out of memory. Lower train.batch_size or image.size; in a simulation also run.processes; "
    "on a GPU also run.resident_mb."
)

logger = logging.getLogger(__name__)


class OtherVersion(ValueError):
    """The server and a site run different releases, whose messages may mean different things."""


@dataclass(frozen=True)
class Envelope:
    request: Request
    sites: Sequence[str]  # Several only in a simulation, where one client stands in for them.
    arrays: Arrays = field(default_factory=dict)
    finished: Sequence[str] = ()  # Trainings whose state a site may delete.

    def pack(self) -> Packet:
        record = {"version": __version__, "sites": list(self.sites), "finished": list(self.finished)}
        request = {"kind": type(self.request).__name__, "request": self.request.model_dump(mode="json")}
        return Packet(record | request, self.arrays)

    @classmethod
    def unpack(cls, packet: Packet) -> Envelope:
        record = packet.record
        if record.get("version") != __version__:
            raise OtherVersion(f"it runs fedmolar {__version__}, and the server another version. Install one on all.")
        request = REQUESTS[record["kind"]].model_validate(record["request"])
        return cls(request, record["sites"], packet.arrays, record["finished"])


AnyReply = TypeVar("AnyReply", bound=Reply, covariant=True)


@dataclass(frozen=True)
class Answer(Generic[AnyReply]):
    """What one site sent back."""

    reply: AnyReply
    arrays: Arrays = field(default_factory=dict)


def pack_answers(answers: Mapping[str, Answer[Reply]]) -> Packet:
    record: dict[str, Any] = {}
    arrays: Arrays = {}
    for place, (site, answer) in enumerate(answers.items()):
        record[site] = {"version": __version__, "reply": answer.reply.model_dump(mode="json")}
        arrays |= prefixed(str(place), answer.arrays)
    return Packet(record, arrays)


def pack_fault(site: str, cause: str) -> Packet:
    return Packet({site: {"version": __version__, "error": cause}}, {})


def ran_out_of_memory(packet: Packet) -> bool:
    return any(sent.get("error") == OUT_OF_MEMORY for sent in packet.record.values())


def unpack_answers(packet: Packet, request: Request[ReplyT], sites: Sequence[str]) -> dict[str, Answer[ReplyT]]:
    try:
        for site, sent in packet.record.items():
            if sent.get("version") != __version__:
                theirs = sent.get("version", "an earlier version")
                cause = f"runs fedmolar in {theirs}, and the server {__version__}. Install one version on all hosts."
                raise SiteFailure(sites, cause, "rejected")
            if "error" in sent:
                raise SiteFailure([site] if site in sites else sites, f"failed: {sent['error']}")
        return {
            site: Answer(
                cast(ReplyT, request.reply_type.model_validate(packet.record[site]["reply"])),
                under(str(place), packet.arrays),
            )
            for place, site in enumerate(sites)
        }
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        logger.exception("An unreadable reply from %s", sites)
        raise SiteFailure(sites, "sent a reply that is not valid. The server's log says why.", "rejected") from error
