import numpy as np
import pytest

from fedmolar import __version__
from fedmolar.protocol.envelopes import (
    Answer,
    Envelope,
    Packet,
    SendableError,
    SiteFailure,
    pack_answers,
    unpack_answers,
)
from fedmolar.protocol.tasks import Describe, Reply, Summarize, WriteOwnReport
from fedmolar_analysis.files import read_json
from support.commands import RELEASE_1


def test_each_site_gets_its_own_arrays_back_whatever_its_name():
    answers = {site: Answer(Reply(), {"w": np.array(number)}) for number, site in enumerate(["a", "a/b", "0"])}
    assert unpack_answers(pack_answers(answers), WriteOwnReport(), list(answers)) == answers


def test_another_version_is_named_on_both_sides():
    with pytest.raises(SendableError, match=__version__):
        Envelope.unpack(Packet({"sites": ["a"], "round": 0}, {}))
    with pytest.raises(SiteFailure, match="Site a runs fedmolar in an earlier version"):
        unpack_answers(Packet({"a": {"error": "ValidationError."}}, {}), Describe(), ["a"])


def test_summaries_are_validated_as_they_arrive():
    summaries = read_json(RELEASE_1 / "summaries/shared.json")["site-1"]["summaries"]
    packet = Packet({"a": {"version": __version__, "reply": {"summaries": summaries}}}, {})
    arrived = unpack_answers(packet, Summarize(), ["a"])["a"].reply
    assert arrived.summaries.model_dump(mode="json", exclude_unset=True) == summaries
    next(group for group in summaries["groups"] if "auc" in group)["auc"][0] = 1.5
    with pytest.raises(SiteFailure, match="Site a sent a reply that is not valid"):
        unpack_answers(packet, Summarize(), ["a"])
