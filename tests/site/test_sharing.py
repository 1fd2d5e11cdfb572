import json

import numpy as np
import pytest

from fedmolar.protocol.messages import Count, CurvePoint, Effort, Reply, Scores
from fedmolar.settings.schema import FederationSettings
from fedmolar.site.policy import SitePolicy
from fedmolar.site.sharing import PARTS, Gate, Outgoing

EVERYTHING = Reply(
    summaries={"a": 1}, histograms={"b": 1}, placements={"c": 1}, scores=Scores(case=[], split=[], logit=[])
)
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
    reply, _ = release(Outgoing(EVERYTHING), asked, sharing=allowed)
    assert set(reply.model_dump(exclude_none=True)) == sent


def test_every_part_of_a_reply_has_a_level():
    assert set(PARTS) == set(Reply.model_fields)


def test_own_weights_leave_only_by_the_sites_choice():
    assert release(Outgoing(Reply(), own_model=WEIGHTS), sharing="cases")[1] == {}
    assert release(Outgoing(Reply(), own_model=WEIGHTS), share_local_models=True)[1].keys() == {"w"}


def test_a_split_with_too_few_of_a_class_is_withheld_whole():
    sizes = {("train", 0): 40, ("train", 1): 5, ("validation", 0): 9, ("validation", 1): 4}
    counts = [Count(fold=0, split=split, label=label, n=n) for (split, label), n in sizes.items()]
    curve = [CurvePoint(epoch=1, train_loss=0.5, validation_loss=0.7, validation_auc=1)]
    reply, _ = release(Outgoing(Reply(counts=counts, curve=curve), rarer_class={"train": 5, "validation": 4}))
    assert [count.n for count in reply.counts] == [40, 5]
    assert reply.curve[0].figures == {"train_loss": 0.5}


def test_the_log_holds_what_was_sent_and_no_more(tmp_path):
    release(Outgoing(EVERYTHING, update=WEIGHTS), log=tmp_path / "sent.jsonl")
    entry = json.loads((tmp_path / "sent.jsonl").read_text())
    assert (entry["task"], entry["sent"], entry["weights"]["bytes"]) == ("test", {"summaries": {"a": 1}}, 8)


@pytest.mark.parametrize(("positives", "images"), [(2, 0), (5, 100)])
def test_the_number_of_images_does_not_give_withheld_counts_away(positives, images):
    effort = Effort(device="cpu", precision="fp32", threads=1, seconds=1, images=100)
    assert release(Outgoing(Reply(effort=effort), rarer_class={"train": positives}))[0].effort.images == images
