"""The Learner under NVFlare's own controllers, and its refusal to serve them at a real site."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from nvflare.apis.dxo import DXO, DataKind
from nvflare.apis.fl_constant import FLContextKey, ReservedKey, ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.signal import Signal
from nvflare.app_common.decomposers import common_decomposers, numpy_decomposers
from nvflare.fuel.utils import fobs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import InputError
from fedmolar.flare.learner import StudyLearner
from fedmolar.flare.wire import pack
from fedmolar.models.tensor_files import load_arrays
from fedmolar.protocol.envelopes import Envelope
from fedmolar.protocol.tasks import Describe, Propose
from fedmolar.settings.schema import PhantomSettings
from support.commands import REPOSITORY, Command, flags, table
from support.memory import TINY_NETWORK, run_in_memory

SITES = {"site-1": 150, "site-2": 50, "site-3": 90}  # With their cases.
STUDY = {"arms": ["fedavg"], "model__name": TINY_NETWORK, "train__rounds": 2}
WORKFLOWS = "nvflare.app_common.workflows"
ROUND = {"num_clients": 3, "num_rounds": 1, "persistor_id": "", "save_filename": "global.fobs"}


@pytest.mark.nvflare
def test_stock_fedavg_gets_our_controllers_weights_and_cross_site_evaluation_runs(cli, tmp_path):
    manifest = write_cohort(tmp_path / "data", PhantomSettings(sites=3, scale=0.25))
    cases = pd.read_csv(manifest, dtype=str)
    cases[cases.groupby("site").cumcount() < cases["site"].map(SITES)].to_csv(manifest, index=False)
    assert (
        cli("jobs", manifest, "--config", "demo", "--out", tmp_path / "jobs", "--client-per-site", *flags(**STUDY)).code
        == 0
    )
    file = tmp_path / "jobs/fedavg/app/config/config_fed_server.json"
    workflows = [
        {"id": "first", "path": f"{WORKFLOWS}.fedavg.FedAvg", "args": ROUND | {"save_filename": "first.fobs"}},
        {"id": "both", "path": f"{WORKFLOWS}.fedavg.FedAvg", "args": ROUND | {"num_rounds": 2}},
        {"id": "cross", "path": f"{WORKFLOWS}.cross_site_eval.CrossSiteEval", "args": {"server_models": []}},
    ]
    file.write_text(json.dumps(json.loads(file.read_text()) | {"workflows": workflows}))
    Command("simulator", "jobs/fedavg", "-w", "space", "-t", "3", module="nvflare.cli", cwd=tmp_path).finish()

    federation = run_in_memory(ours := tmp_path / "ours", manifest, **STUDY)
    after_one = {
        name.removeprefix("model/"): one for name, one in federation.exchanges("TrainRound")[-1].sent.arrays.items()
    }
    common_decomposers.register()
    numpy_decomposers.register()
    job = tmp_path / "space/server/simulate_job"
    for name, expected, limit in (("first", after_one, 1e-6), ("global", load_arrays(*ours.glob("models/*")), 1e-2)):
        found = fobs.loadf(str(job / f"{name}.fobs")).params
        assert found.keys() == expected.keys()
        for key in expected:  # NVFlare leaves the mean of BatchNorm's counters unrounded.
            np.testing.assert_allclose(found[key], expected[key], atol=1 if key.endswith("tracked") else limit)

    crossed = json.loads((job / "cross_site_val/cross_val_results.json").read_text())
    losses = {crossed[site][owner]["validation_loss"] for site in SITES for owner in SITES}
    assert len(losses) == 9
    history = table(ours, "training/history.csv").set_index(["site", "epoch"])
    for site in SITES:
        (event,) = EventAccumulator(str(next(job.rglob(f"fedavg/{site}")))).Reload().Scalars("validation_loss")
        assert event.value == pytest.approx(history["validation_loss"][site, 1], abs=1e-4)


@pytest.mark.parametrize(
    "data", [DXO(DataKind.WEIGHTS, {}).to_shareable(), pack(Envelope(Describe(), ["a"]).pack())], ids=["stock", "ours"]
)
def test_at_a_real_site_it_answers_no_other_executor(data):
    learner, real = StudyLearner(), FLContext()
    replies = [method(data, real, Signal()) for method in (learner.train, learner.validate, learner.answer)]
    replies.append(learner.get_model_for_validation("best_model", real))
    assert {reply.get_return_code() for reply in replies} == {ReturnCode.TASK_UNSUPPORTED}


def simulated_site(monkeypatch, folder, **changes):
    """The context of a client of the committed FedAvg job, with these `changes` to its settings."""
    plan = json.loads((REPOSITORY / "jobs/fedavg/app/config/study.json").read_text())
    (folder / "config").mkdir()
    (folder / "config/study.json").write_text(
        json.dumps(plan | {"workers": [], "settings": plan["settings"] | changes})
    )
    monkeypatch.setattr("fedmolar.flare.learner.workspace", lambda _: folder)
    fl_ctx = FLContext()
    for key, value in {FLContextKey.SIMULATE_MODE: True, FLContextKey.APP_ROOT: folder}.items():
        fl_ctx.set_prop(key, value, sticky=False)
    fl_ctx.set_prop(ReservedKey.IDENTITY_NAME, "site-1", sticky=False)
    return fl_ctx


@pytest.mark.parametrize(
    ("changes", "meta", "words"),
    [
        ({"arms": ["fedyogi"]}, {}, "fedavg or fedprox"),
        ({"privacy.secure_sum": True}, {}, "no secure sums"),
        ({}, {"fedprox_mu": 0.1}, "fedprox_mu"),
    ],
)
def test_what_a_stock_controller_would_get_wrong_is_refused(monkeypatch, tmp_path, changes, meta, words):
    fl_ctx = simulated_site(monkeypatch, tmp_path, **changes)
    with pytest.raises(InputError, match=words):
        StudyLearner().train(DXO(DataKind.WEIGHTS, {}, meta).to_shareable(), fl_ctx, Signal())


@pytest.mark.parametrize(("device", "visible"), [("cpu", ""), ("auto", "0")])
def test_a_site_that_is_to_use_its_cpu_sees_no_gpu(monkeypatch, tmp_path, device, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    fl_ctx = simulated_site(monkeypatch, tmp_path, **{"run.device": device})
    StudyLearner().answer(pack(Envelope(Propose(), ["site-1"]).pack()), fl_ctx, Signal())
    assert os.environ["CUDA_VISIBLE_DEVICES"] == visible
