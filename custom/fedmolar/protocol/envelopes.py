"""How requests and replies travel, and how a site can fail. Whatever arrives is validated here before it is used."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol

from fedmolar import __version__
from fedmolar.models.tensor_files import Arrays, under
from fedmolar.protocol.tasks import REQUESTS, Reply, ReplyT, Request
from fedmolar_analysis.roles import POOLED

OUT_OF_MEMORY = (
    "it ran out of memory. Lower train.batch_size or image.size; in a simulation also run.processes; "
    "on a GPU also run.resident_mb."
)
AWAITS_APPROVAL = "it has not approved the study"  # The start of that refusal, which may end in time.


class SendableError(Exception):
    """At a site: an error or refusal whose text holds nothing of the site's own, and so may be sent to the server."""


class SiteFailure(Exception):
    """At the server: a site raised, died, fell silent or sent something unusable.

    Args:
        sites: The sites that failed.
        cause: Completes "Site NAME ...".
        status: `missing`, or `rejected` if it was the server that refused their answer.
    """

    def __init__(self, sites: Sequence[str], cause: str, status: str = "missing") -> None:
        self.who = "The pooled site of centralized learning" if list(sites) == [POOLED] else f"Site {', '.join(sites)}"
        super().__init__(f"{self.who} {cause}")
        self.sites, self.cause, self.status = list(sites), cause, status


class Packet(NamedTuple):
    """A message as it travels: JSON, and arrays beside it."""

    record: Any
    arrays: Arrays


class Federation(Protocol):
    """The server's way to the sites. Many threads may use it at once."""

    def exchange(self, task: str, sites: Sequence[str], packet: Packet) -> Packet:
        """Hand the `packet` of a `task` to a client for `sites`, and return its answer or raise SiteFailure."""

    def log_scalars(self, run: str, figures: dict[str, float], step: int) -> None:
        """Add `figures` to a `run` of TensorBoard, at `step`."""

    def stop(self) -> None:
        """Make every waiting and later `exchange` raise."""


@dataclass(frozen=True)
class Envelope:
    """A request on its way.

    Attributes:
        request: What is asked.
        sites: Who is asked. Several only in a simulation, where one client stands in for them.
        arrays: The weights that come with it.
        finished: The keys of the models whose state a site may delete.
    """

    request: Request
    sites: Sequence[str]
    arrays: Arrays = field(default_factory=dict)
    finished: Sequence[str] = ()

    def pack(self) -> Packet:
        """Return it as a packet."""
        record = {
            "version": __version__,
            "sites": list(self.sites),
            "finished": list(self.finished),
            "task": self.request.task,
            "request": self.request.model_dump(mode="json"),
        }
        return Packet(record, self.arrays)

    @classmethod
    def unpack(cls, packet: Packet) -> Envelope:
        """Return the envelope in `packet`. One of another version is refused, as its words may mean other things."""
        record = packet.record
        if record.get("version") != __version__:
            raise SendableError(f"it runs fedmolar {__version__}, and the server another version. Install one on all.")
        request = REQUESTS[record["task"]].model_validate(record["request"])
        return cls(request, record["sites"], packet.arrays, record["finished"])


@dataclass(frozen=True)
class Answer(Generic[ReplyT]):
    """What one site sent back: its `reply`, and the `arrays` beside it."""

    reply: ReplyT
    arrays: Arrays = field(default_factory=dict)


def numbered(parts: Iterable[Arrays]) -> Arrays:
    """Return several `parts` for one message, each under its place."""
    return {f"{place}/{name}": array for place, part in enumerate(parts) for name, array in part.items()}


def pack_answers(answers: Mapping[str, Answer[Reply]]) -> Packet:
    """Return one packet that holds the `answers` of several sites."""
    record = {
        site: {"version": __version__, "reply": one.reply.model_dump(mode="json")} for site, one in answers.items()
    }
    return Packet(record, numbered(one.arrays for one in answers.values()))


def pack_error(site: str, cause: str) -> Packet:
    """Return the packet that tells the `cause` for which `site` has no answer."""
    return Packet({site: {"version": __version__, "error": cause}}, {})


def unpack_answers(packet: Packet, request: Request[ReplyT], sites: Sequence[str]) -> dict[str, Answer[ReplyT]]:
    """Return the answer of each of `sites` to `request`. Raise SiteFailure if `packet` has an error or is not valid."""
    try:
        for site, sent in packet.record.items():
            if (theirs := sent.get("version", "an earlier version")) != __version__:
                cause = f"runs fedmolar in {theirs}, and the server {__version__}. Install one version on all hosts."
                raise SiteFailure(sites, cause, "rejected")
            if "error" in sent:
                raise SiteFailure([site] if site in sites else sites, f"failed: {sent['error']}")
        return {
            site: Answer(
                request.reply_type().model_validate(packet.record[site]["reply"]), under(str(place), packet.arrays)
            )
            for place, site in enumerate(sites)
        }
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        logging.getLogger(__name__).exception("An unreadable reply from %s", sites)
        raise SiteFailure(sites, "sent a reply that is not valid. The server's log says why.", "rejected") from error
