from types import SimpleNamespace

import pandas as pd
import pytest
from torch import nn

from fedmolar.api import resources
from fedmolar.dental.phantoms import cohort_size
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from fedmolar.site import compute
from support.cards import NO_KERNEL, Card, play_cards
from support.commands import Command, flags, logits, run_info
from support.memory import TINY_NETWORK, open_site, run_in_memory


@pytest.fixture(autouse=True)
def no_container(monkeypatch):
    monkeypatch.setattr(resources, "_CGROUP_LIMITS", [])


def card(gigabytes, error=None):
    return Card("Some GPU", (8, 6), gigabytes * 1e9, error)


@pytest.mark.parametrize(
    ("cards", "changes", "devices"),
    [
        ([card(80)], [], [0, 0, 0]),
        ([card(8)], [], [0, 0]),
        ([card(2)], [], [0]),
        ([card(4), card(24), card(24, NO_KERNEL), card(1)], [], [1, 0, 1, 1]),
        ([card(80), card(8)], ["run.device=cuda:1"], [1, 1]),
        ([card(4), card(4)], ["run.processes=3"], [0, 1, 0]),
    ],
)
def test_processes_of_3_gb_are_dealt_to_the_cards_by_their_free_memory(monkeypatch, caplog, cards, changes, devices):
    play_cards(monkeypatch, *cards)
    monkeypatch.setattr(resources, "cpu_count", lambda **_: 16)
    monkeypatch.setattr(resources, "gpu_bytes", lambda *_: 3e9)
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(available=64e9))
    settings, chosen = resources.with_resources(load_settings("demo", changes), 8, 100)
    assert chosen == tuple(f"cuda:{index}" for index in devices) and settings.run.processes == len(devices)
    assert ("left out" in caplog.text) == any(each.error for each in cards)


@pytest.mark.parametrize(
    ("cores", "changes", "threads", "processes"),
    [
        (2, [], 1, 2),
        (2, ["arms=[centralized]"], 2, 1),
        (2, ["arms=[cyclic]"], 2, 1),
        (2, ["arms=[fedavg]"], 1, 2),
        (2, ["arms=[centralized]", "seeds=[0,1]"], 1, 2),
        (2, ["arms=[centralized]", "run.threads=1"], 1, 1),
        (12, [], 4, 3),
        (12, ["arms=[centralized,cyclic]"], 6, 2),
        (12, ["arms=[centralized]", "split.leave_site_out=true"], 4, 3),
    ],
)
def test_the_cores_are_shared_among_the_tasks_that_can_run_at_once(monkeypatch, cores, changes, threads, processes):
    monkeypatch.setattr(resources, "cpu_count", lambda **_: cores)
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(available=64e9))
    settings, _ = resources.with_resources(load_settings("demo", ["run.device=cpu", *changes]), 8, 100)
    assert (settings.run.threads, settings.run.processes) == (threads, processes)


@pytest.mark.parametrize(("precision", "devices"), [("auto", {"cuda:1"}), ("fp32", {"cuda:0", "cuda:1"})])
def test_old_and_new_cards_never_mix_precisions(monkeypatch, precision, devices):
    play_cards(monkeypatch, Card("Tesla T4", (7, 5), 16e9), card(16))
    monkeypatch.setattr(resources, "gpu_bytes", lambda *_: 3e9)
    settings = load_settings("demo", ["run.processes=2", f"train.precision={precision}"])
    assert set(resources.with_resources(settings, 8, 100)[1]) == devices


@pytest.mark.parametrize(("first", "precision"), [((7, 5), "fp32"), ((8, 0), "bf16")])
def test_clients_without_a_plan_of_devices_agree_on_one_precision(monkeypatch, tmp_path, first, precision):
    play_cards(monkeypatch, Card("First", first, 16e9), card(16))
    monkeypatch.setattr(compute, "configure_process", lambda *_: None)
    plan = StudyPlan(settings=load_settings("demo", ["train.precision=auto"]), sites=("site-1", "site-2"))
    clients = [open_site(site, plan, tmp_path, simulated=True).kept(compute.Compute) for site in plan.sites]
    assert [(one.device.index, one.hardware("auto").precision) for one in clients] == [(0, precision), (1, precision)]


@pytest.mark.parametrize(
    ("limit", "preset", "processes"), [("7000000000\n", "demo", 2), ("max\n", "demo", 4), ("max\n", "exact", 2)]
)
def test_a_containers_memory_limit_and_the_cases_features_count(monkeypatch, tmp_path, limit, preset, processes):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(resources, "_CGROUP_LIMITS", [tmp_path / "memory.max", tmp_path / "absent"])
    monkeypatch.setattr(resources, "cpu_count", lambda **_: 16)
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(available=64e9))
    settings, _ = resources.with_resources(load_settings(preset, ["run.device=cpu", "run.threads=1"]), 8, 20_000)
    assert settings.run.processes == processes


def test_a_study_that_grows_keeps_its_threads(monkeypatch, tmp_path):
    monkeypatch.setattr(resources, "cpu_count", lambda **_: 2)
    monkeypatch.setattr("torch.set_num_threads", lambda threads: None)  # They would outlast this test.
    study = {"run__threads": None, "train__rounds": 1}
    run_in_memory(tmp_path, arms=["centralized"], **study)
    run_in_memory(tmp_path, arms=["centralized", "fedavg"], resume=True, **study)
    assert run_info(tmp_path)["settings"]["run"]["threads"] == 2


def test_what_a_pass_keeps_is_counted_once_and_without_the_weights():
    network = nn.Sequential(nn.Conv2d(3, 5, 1), nn.ReLU(inplace=True), nn.Conv2d(5, 7, 1))
    assert resources.kept_for_backward(network, 10) == 4 * (3 + 5) * 10 * 10


def test_the_estimate_follows_batch_size_graphs_and_resident_images():
    def estimate(*changes, cases=0):
        return resources.gpu_bytes(load_settings("demo", ["image.size=32", "train.batch_size=8", *changes]), cases)

    batch = estimate("train.batch_size=16") - estimate()
    assert batch > 0 and estimate("run.cuda_graphs=true") - estimate() == batch
    assert estimate(cases=100) - estimate() == 100 * 32 * 32
    assert estimate("run.resident_mb=1", cases=10**6) - estimate() == 1e6
    assert cohort_size(PhantomSettings(sites=8, scale=1)) == 5416


@pytest.mark.nvflare
def test_a_study_carries_on_without_a_process_that_ran_out_of_memory(tmp_path):
    arm = "support.own_code:RunsOutOfMemoryOnce"
    study = flags(arms=[arm], model__name=TINY_NETWORK, run__processes=2)
    output = Command("demo", "--out", tmp_path / "run", *study, FULL=tmp_path / "full").finish()
    assert "ran out of memory. Carrying on with 1." in output
    run_in_memory(tmp_path / "plain", arms=["fedavg"])
    (model,) = pd.read_csv(tmp_path / "run/predictions.csv")["model"].unique()
    assert logits(tmp_path / "run", model).tolist() == pytest.approx(
        logits(tmp_path / "plain", "fedavg").tolist(), abs=1e-4
    )
