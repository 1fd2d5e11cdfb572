"""From the sites' images to a model file that knows what it was trained on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from fedmolar.data.images.appearance import traits_of
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import read_image
from fedmolar.dental.phantoms import write_cohort
from fedmolar.protocol.envelopes import Envelope, unpack_answers
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.tasks import Describe
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from support.memory import FROZEN, real_sites, run_in_memory


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "out"
    run_in_memory(out, arms=["local", "centralized", "exact"], phantoms__sites=2, phantoms__scale=0.16, **FROZEN)
    return out


def model(run, name):
    return run / "models" / f"{name}-default-fold0-seed0.safetensors"


def test_a_model_knows_its_own_training_images_if_there_are_enough(run):
    training = pd.read_csv(run / "split.csv").query("split == 'train'")["image"]
    traits = np.array([traits_of(to_bytes(read_image(Path(image)), robust=True)) for image in training])
    for arm in ("exact", "centralized"):
        appearance = read_model_info(model(run, arm)).appearance
        assert appearance.images == len(training)
        np.testing.assert_allclose(appearance.sums, traits.sum(0))
    assert read_model_info(model(run, "local-site-1")).appearance is None


def test_what_is_unlike_them_keeps_its_logit_and_gets_no_decision(run, cli, tmp_path):
    Image.fromarray(load_sample_image("flower.jpg")[:, 100:490]).save(tmp_path / "flower.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)).save(tmp_path / "noise.png")
    tested = pd.read_csv(run / "split.csv").query("split == 'test'")["image"]
    outcome = cli("predict", model(run, "exact"), tmp_path, *tested, "--out", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert outcome.code == 0 and table["logit"].notna().all() and "rejects none" not in outcome.out
    assert table[["decision", "class"]][:2].isna().all(axis=None)
    assert table["note"][:2].str.startswith("unlike the images").all()
    assert table["decision"][2:].notna().mean() >= 0.97


@pytest.mark.parametrize(("policy", "sent"), [("", True), ("min_cases: 500\nsharing: cases", False)])
def test_the_sums_leave_a_site_with_enough_images_and_are_logged(tmp_path, policy, sent):
    manifest = write_cohort(tmp_path / "data", PhantomSettings(sites=1, scale=0.1))
    plan = StudyPlan(settings=load_settings("demo", []), sites=["north", "south"])
    federation = real_sites(tmp_path, plan, north=f"manifest: {manifest}\n{policy}")
    packet = federation.exchange("describe", ["north"], Envelope(Describe(), ["north"]).pack())
    reply = unpack_answers(packet, Describe(), ["north"])["north"].reply
    (log,) = tmp_path.rglob("sent.jsonl")
    assert (reply.appearance is not None, "appearance" in json.loads(log.read_text())["sent"]) == (sent, sent)
