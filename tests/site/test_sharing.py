import json

import numpy as np
import pytest

from fedmolar.protocol.messages import ComputeCost, Count, CurvePoint, Description, Scores
from fedmolar.protocol.tasks import (
    REQUESTS,
    DescribeReply,
    ModelReply,
    PlacementsReply,
    Reply,
    SummariesReply,
)
from fedmolar.settings.schema import FederationSettings
from fedmolar.site.policy import SitePolicy
from fedmolar.site.sharing import PARTS, Gate, Outgoing
from support.commands import RELEASE_1

SHARED = json.loads((RELEASE_1 / "histograms/shared.json").read_text())["site-1"]
COST = ComputeCost(device="cpu", precision="fp32", threads=1, seconds=1, images=100)
SUMMARIES = SummariesReply(summaries=SHARED["summaries"], histograms=SHARED["histograms"])
EVERYTHING = [
    SUMMARIES,
    PlacementsReply(placements=SHARED["placements"]),
    ModelReply(cost=COST, scores=Scores(case=[], split=[], logit=[])),
]
WEIGHTS = {"w": np.float32([1, 2])}


def release(outgoing, asked="cases", log=None, **policy):
    return Gate(SitePolicy(**policy), FederationSettings(sharing=asked), log).release(outgoing, {"task": "test"})


@pytest.mark.parametrize(
    ("allowed", "asked", "sent"),
    [
        ("summaries", "cases", {"summaries"}),
        ("cases", "summaries", {"summaries"}),
        ("histograms", "cases", {"summaries", "histograms", "placements"}),
        ("cases", "cases", {"summaries", "histograms", "placements", "scores"}),
    ],
)
def test_the_lower_of_the_sites_and_the_jobs_level_holds(allowed, asked, sent):
    replies = [release(Outgoing(reply), asked, sharing=allowed).reply for reply in EVERYTHING]
    assert {part for reply in replies for part in reply.parts()} == sent | {"curve", "cost"}


def test_every_part_of_a_reply_has_a_level():
    assert set(PARTS) == {"error"} | {part for kind in REQUESTS.values() for part in kind.reply_type().model_fields}


def test_own_weights_leave_only_by_the_sites_choice():
    assert release(Outgoing(Reply(), own_model=WEIGHTS), sharing="cases").arrays == {}
    assert release(Outgoing(Reply(), own_model=WEIGHTS), share_local_models=True).arrays.keys() == {"w"}


def test_a_split_with_too_few_of_a_class_is_withheld_whole():
    sizes = {("train", 0): 40, ("train", 1): 5, ("validation", 0): 9, ("validation", 1): 4}
    counts = [Count(fold=0, split=split, label=label, n=n) for (split, label), n in sizes.items()]
    curve = [CurvePoint(epoch=1, train_loss=0.5, validation_loss=0.7, validation_auc=1)]
    described = DescribeReply(description=Description.model_construct(), counts=counts)
    assert [count.n for count in release(Outgoing(described)).reply.counts] == [40, 5]
    reply = release(Outgoing(ModelReply(curve=curve, cost=COST), rarest={"train": 5, "validation": 4})).reply
    assert reply.curve[0].figures == {"train_loss": 0.5}


def test_the_log_holds_what_was_sent_and_no_more(tmp_path):
    release(Outgoing(SUMMARIES, update=WEIGHTS), log=tmp_path / "sent.jsonl")
    entry = json.loads((tmp_path / "sent.jsonl").read_text())
    assert (entry["task"], list(entry["sent"]), entry["weights"]["bytes"]) == ("test", ["summaries"], 8)
    assert SummariesReply(**entry["sent"]) == SummariesReply(summaries=SHARED["summaries"])


@pytest.mark.parametrize(("positives", "images"), [(2, 0), (5, 100)])
def test_the_number_of_images_does_not_give_withheld_counts_away(positives, images):
    assert release(Outgoing(ModelReply(cost=COST), rarest={"train": positives})).reply.cost.images == images
