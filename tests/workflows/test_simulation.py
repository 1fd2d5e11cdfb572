"""One real simulator run of every arm, and what its run folder must show."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fedmolar.models.model_file import load_model
from fedmolar.strategies import ARMS
from support.commands import Command, flags, logits, run_info, table

pytestmark = pytest.mark.nvflare
SITES = ["site-1", "site-2", "site-3"]
PERSONALISED = ["fedbn", "finetune", "ditto"]
VARIANTS = {
    "default": {"arms": [*ARMS, "support.own_code:Staggered"], "strategy": {"trim": 0.34, "mu": 1}},
    "reduced": {"arms": ["fedprox", "fedavgm", "fixbn"], "strategy": {"mu": 0, "momentum": 0, "freeze_after": 1}},
    "one-round": {"arms": ["centralized"], "train": {"rounds": 1, "local_epochs": 3}},
    "best": {"arms": ["centralized", "fedavg"], "train": {"final": "best_validation", "precision": "fp32"}},
    "averaged": {"arms": ["fedavg"], "train.average_last": 2},
    "equal": {"arms": ["fedavg"], "federation": {"weighting": "equal", "fraction": 0.67}},
    "kept": {"arms": ["fedavg"], "federation.keep_optimizer": True},
    "percentile": {"arms": ["fedavg"], "privacy": {"filter": "percentile", "args": {"percentile": 50}}},
    "svt": {"arms": ["fedavg"], "privacy.filter": "svt"},
    "own-model": {"arms": ["fedavg"], "model.name": "support.own_code:tiny_network"},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("every arm {ü}") / "run"
    output = Command("demo", "--out", out, *flags(variants=VARIANTS, run__processes=2)).finish()
    (out.parent / "output.txt").write_text(output)
    return out


def test_the_run_folder_is_whole(run):
    info = run_info(run)
    assert (info["format"], info["status"], info["phantoms"]) == (1, "complete", True)
    assert info["rounds_done"] == info["rounds_total"] == 3 * (len(table(run, "training/models.csv")) - 1) + 1
    assert (run / "report.html").exists() and not any(path.is_dir() for path in (run / "work").iterdir())
    assert {path.suffix for path in (run / "models").iterdir()} == {".safetensors"}


def test_progress_and_results_are_printed(run):
    output = (run.parent / "output.txt").read_text()
    assert all(words in output for words in ("data are phantoms", "fedavg: round 3/3, site site-2", " left", "AUC"))


def test_every_model_scores_every_validation_and_test_case(run):
    split, predictions = table(run, "split.csv"), table(run, "predictions.csv")
    held_out = set(split.loc[split["split"] != "train", "case"])
    assert all(set(rows["case"]) == held_out for _, rows in predictions.groupby(["model", "variant"]))
    assert split.groupby("patient")["split"].nunique().max() == 1
    assert {*ARMS, "staggered"} - set(predictions["model"]) == {"local"}


def test_each_arm_gives_its_own_model(run):
    arms = [arm for arm in ARMS if arm not in ("local", "trimmed_mean")]
    assert len({tuple(logits(run, arm)) for arm in arms}) == len(arms)
    # Trimming one of three sites from each end leaves the median.
    assert logits(run, "trimmed_mean").to_numpy() == pytest.approx(logits(run, "median").to_numpy(), abs=1e-5)


@pytest.mark.parametrize("arm", ["fedprox", "fedavgm", "fixbn"])
def test_reductions_to_fedavg_are_exact(run, arm):
    assert logits(run, arm, "reduced").equals(logits(run, "fedavg"))


def test_the_order_of_replies_changes_nothing(run):
    assert logits(run, "staggered").equals(logits(run, "fedavg"))


def test_rounds_do_not_break_a_centralized_training(run):
    assert logits(run, "centralized", "one-round").equals(logits(run, "centralized"))


@pytest.mark.parametrize("variant", ["averaged", "equal", "kept", "percentile", "svt", "own-model"])
def test_a_setting_takes_effect(run, variant):
    assert not logits(run, "fedavg", variant).equals(logits(run, "fedavg"))


def test_fedavg_weighs_by_training_cases_before_upsampling(run):
    split, updates = table(run, "split.csv"), table(run, "training/updates.csv")
    first = updates[(updates["model"] == "fedavg") & (updates["round"] == 1)].set_index(["variant", "site"])["weight"]
    cases = split[split["split"] == "train"].groupby("site").size()
    assert first["default"].to_numpy() == pytest.approx((cases / cases.sum()).to_numpy())
    assert first["equal"].tolist() == [0.5, 0.5]


def test_the_best_round_is_kept(run):
    history, metrics = table(run, "training/history.csv"), table(run, "tables/metrics.csv")
    best = history.query("model == 'centralized' and variant == 'best'")["validation_auc"].max()
    final = metrics.query("model == 'centralized' and variant == 'best' and split == 'validation' and site == 'all'")
    assert final["auc"].item() == pytest.approx(best)


def test_saved_models_have_sound_batchnorm_statistics(run):
    for path in (run / "models").iterdir():
        for name, array in load_file(path).items():
            assert np.isfinite(array).all()
            assert not name.endswith("running_var") or array.min() >= 0
            assert (array.dtype == np.int64) == name.endswith("num_batches_tracked")


@pytest.mark.parametrize("arm", PERSONALISED)
def test_a_personalised_arm_has_a_model_for_each_site(run, arm):
    assert sorted(load_model(path)[1].site for path in (run / "models").glob(f"{arm}-*")) == SITES


@pytest.mark.parametrize(("model", "file"), [("fedavg", "fedavg-default-*"), ("ditto", "ditto-site-2-*")])
def test_a_model_file_gives_the_runs_own_logits(run, cli, tmp_path, model, file):
    cases = table(run, "split.csv").query("site == 'site-2' and split == 'test'")
    (path,) = (run / "models").glob(file)
    assert cli("predict", path, *cases["image"], "--out", tmp_path / "new.csv").code == 0
    expected = logits(run, model)[cases["case"]].to_numpy()
    assert table(tmp_path, "new.csv")["logit"].to_numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "name", [*(f"{arm}/{site}" for arm in ("fedavg", "local") for site in SITES), "centralized/all"]
)
def test_curves_reach_tensorboard_for_each_arm_and_site(run, name):
    events = EventAccumulator(str(run / "tensorboard" / "default-fold0-seed0" / name)).Reload()
    arm, site = name.split("/")
    history = table(run, "training/history.csv").query(f"variant == 'default' and site == '{site}'")
    history = history[history["model"].str.partition(":")[0] == arm]
    for tag in ("train_loss", "validation_loss", "validation_accuracy"):
        streamed = {event.step: event.value for event in events.Scalars(tag)}
        assert [streamed[epoch] for epoch in (1, 2, 3)] == pytest.approx(history[tag].tolist())
    assert ({"update_norm", "cosine_to_aggregate"} <= set(events.Tags()["scalars"])) == (arm == "fedavg")


def test_a_finished_run_is_never_overwritten(run, cli):
    before = (run / "predictions.csv").stat().st_mtime_ns
    outcome = cli("demo", "--out", run)
    assert (outcome.code, "already holds a run" in outcome.err) == (2, True)
    assert "already complete" in cli("demo", "--out", run, "--resume", *flags(variants=VARIANTS)).out
    assert (run / "predictions.csv").stat().st_mtime_ns == before
