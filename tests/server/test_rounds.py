"""One study of every arm, held against what the sites and the server said to each other."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score

from fedmolar.models.tensor_files import under
from fedmolar.runs.model_files import read_model_info
from fedmolar.strategies import ARMS
from support.commands import logits, run_info, table
from support.memory import run_in_memory

SITES = ["site-1", "site-2", "site-3"]
NETWORK_ARMS = [arm for arm in ARMS if not arm.startswith("exact")]
HALF = {"filter": "percentile", "args": {"percentile": 50, "gamma": 1e6}}
# SVT draws unseeded, and with repeats the share that it sends would vary.
TENTH = {"filter": "svt", "args": {"fraction": 0.1, "replace": False}}
ONE_SITE = {"train.local_epochs": 2, "federation.keep_optimizer": True}
VARIANTS = {
    "default": {"arms": NETWORK_ARMS, "strategy": {"trim": 0.34, "mu": 1}},
    "reduced": {"arms": ["fedprox", "fedavgm", "fixbn"], "strategy": {"mu": 0, "momentum": 0, "freeze_after": 1}},
    "one-round": {"arms": ["centralized"], "train": {"rounds": 1, "local_epochs": 3}},
    "best": {"arms": ["centralized", "fedavg"], "train": {"final": "best_validation", "precision": "bf16"}},
    "averaged": {"arms": ["fedavg"], "train.average_last": 2},
    "equal": {"arms": ["fedavg"], "federation": {"weighting": "equal", "fraction": 0.67}},
    "percentile": {"arms": ["fedavg", "scaffold"], "privacy": HALF},
    "svt": {"arms": ["fedavg"], "privacy": TENTH},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tmp_path_factory.mktemp("rounds") / "run"


@pytest.fixture(scope="module", autouse=True)
def said(run):
    return run_in_memory(run, variants=VARIANTS)


def rounds(said, arm, variant="default"):
    """For each round: the global model that was sent, and each site's change to it."""
    by_round = {}
    for exchange in said.exchanges("TrainRound", arm=arm, variant=variant):
        _, changes = by_round.setdefault(exchange.request["rounds_done"], (under("model", exchange.sent.arrays), {}))
        changes[exchange.sites[0]] = under("0/model", exchange.answered.arrays)
    return [by_round[number] for number in sorted(by_round)]


def after(weights, changes, share):
    return {
        name: array + np.average([changes[site][name] for site in changes], 0, [share[site] for site in changes])
        for name, array in weights.items()
        if array.dtype.kind == "f"
    }


def assert_saved(run, name, expected):
    saved = load_file(run / f"models/{name}-fold0-seed0.safetensors")
    for entry, array in expected.items():
        np.testing.assert_allclose(saved[entry], array, atol=1e-6)


def training_cases(run):
    return table(run, "split.csv").query("split == 'train'").groupby("site").size()


def test_the_run_folder_is_whole(run):
    info = run_info(run)
    assert (info["format"], info["status"], info["phantoms"]) == (2, "complete", True)
    assert info["rounds_done"] == info["rounds_total"] == 3 * (len(table(run, "training/models.csv")) - 1) + 1


def test_every_model_scores_every_validation_and_test_case(run):
    split, predictions = table(run, "split.csv"), table(run, "predictions.csv")
    held_out = set(split.loc[split["split"] != "train", "case"])
    assert all(set(rows["case"]) == held_out for _, rows in predictions.groupby(["model", "variant"]))
    assert split.groupby("patient")["split"].nunique().max() == 1
    assert set(NETWORK_ARMS) - set(predictions["model"]) == {"local"}


def test_fedavg_weighs_by_training_cases_before_upsampling(run, said):
    assert_saved(run, "fedavg-default", after(*rounds(said, "fedavg")[-1], training_cases(run)))
    first = table(run, "training/updates.csv").query("model == 'fedavg' and variant == 'default' and round == 1")
    assert first["weight"].tolist() == pytest.approx((training_cases(run) / training_cases(run).sum()).tolist())


def test_a_fraction_of_the_sites_is_weighed_equally(run, said):
    assert [len(changes) for _, changes in rounds(said, "fedavg", "equal")] == [2, 2, 2]
    assert_saved(run, "fedavg-equal", after(*rounds(said, "fedavg", "equal")[-1], dict.fromkeys(SITES, 1)))


def test_the_last_rounds_are_averaged(run, said):
    second, third = (after(*round, training_cases(run)) for round in rounds(said, "fedavg", "averaged")[1:])
    assert_saved(run, "fedavg-averaged", {name: (second[name] + third[name]) / 2 for name in second})


@pytest.mark.parametrize("arm", ["median", "trimmed_mean"])
def test_trimming_one_of_three_sites_from_each_end_leaves_the_median(run, said, arm):
    weights, changes = rounds(said, arm)[-1]
    name = "0.weight"
    assert_saved(run, f"{arm}-default", {name: weights[name] + np.median([c[name] for c in changes.values()], 0)})


def test_cyclic_training_hands_each_sites_model_to_the_next(run, said):
    steps = said.exchanges("TrainRound", arm="cyclic")
    left = [step.sent.arrays["model/0.weight"] + step.answered.arrays["0/model/0.weight"] for step in steps]
    np.testing.assert_allclose([step.sent.arrays["model/0.weight"] for step in steps[1:]], left[:-1], atol=1e-7)
    assert len(steps) == 9
    assert_saved(run, "cyclic-default", {"0.weight": left[-1]})


@pytest.mark.parametrize("arm", ["fedprox", "fedavgm", "fixbn"])
def test_reductions_to_fedavg_are_exact(run, arm):
    assert logits(run, arm, "reduced").equals(logits(run, "fedavg"))


def test_rounds_do_not_break_a_centralized_training(run):
    assert logits(run, "centralized", "one-round").equals(logits(run, "centralized"))


def test_with_a_kept_optimizer_a_federation_of_one_is_that_site_alone(tmp_path):
    variants = {"kept": ONE_SITE, "fresh": ONE_SITE | {"federation.keep_optimizer": False}}
    run_in_memory(tmp_path, arms=["local", "fedavg"], phantoms__sites=1, variants=variants)
    alone = logits(tmp_path, "local:site-1", "kept")
    assert (logits(tmp_path, "fedavg", "kept") - alone).abs().max() < 1e-4
    assert (logits(tmp_path, "fedavg", "fresh") - alone).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("arm", "variant", "share"),
    [("fedavg", "percentile", 0.5), ("scaffold", "percentile", 0.5), ("fedavg", "svt", 0.1)],
)
def test_a_filter_lets_its_share_of_the_weight_changes_through(said, arm, variant, share):
    for _, changes in rounds(said, arm, variant):
        sent = np.concatenate([array.ravel() for array in changes["site-1"].values()])
        assert np.mean(sent != 0) == pytest.approx(share, abs=0.02)


def test_the_best_round_is_chosen_on_fp32_scores(run):
    history = table(run, "training/history.csv").query("variant == 'best'")
    final = table(run, "predictions.csv").query("variant == 'best' and split == 'validation'")
    pooled, fedavg = final.query("model == 'centralized'"), final.query("model == 'fedavg'")
    best = history.query("model == 'centralized'")["validation_auc"].max()
    assert roc_auc_score(pooled["label"], pooled["logit"]) == pytest.approx(best, abs=1e-12)
    by_round = history.query("model == 'fedavg'").pivot(index="round", columns="site")["validation_auc"].dropna(axis=1)
    chosen = (by_round * training_cases(run)).sum(axis=1)[::-1].idxmax()
    for site, auc in by_round.loc[chosen].items():
        own = fedavg[fedavg["site"] == site]
        assert roc_auc_score(own["label"], own["logit"]) == pytest.approx(auc, abs=1e-12)


def test_saved_models_have_sound_batchnorm_statistics(run):
    for path in (run / "models").iterdir():
        for name, array in load_file(path).items():
            assert np.isfinite(array).all()
            assert not name.endswith("running_var") or array.min() >= 0
            assert (array.dtype == np.int64) == name.endswith("num_batches_tracked")


@pytest.mark.parametrize("arm", ["fedbn", "finetune", "ditto"])
def test_a_personalised_arm_has_a_model_for_each_site(run, arm):
    assert sorted(read_model_info(path).site for path in (run / "models").glob(f"{arm}-*")) == SITES


@pytest.mark.parametrize(("model", "file"), [("fedavg", "fedavg-default-*"), ("ditto", "ditto-site-2-*")])
def test_a_model_file_gives_the_runs_own_logits(run, cli, tmp_path, model, file):
    cases = table(run, "split.csv").query("site == 'site-2' and split == 'test'")
    (path,) = (run / "models").glob(file)
    allowed = ["--allow-import", read_model_info(path).architecture]
    assert cli("predict", path, *cases["image"], "--out", tmp_path / "new.csv", *allowed).code == 0
    expected = logits(run, model)[cases["case"]].to_numpy()
    assert table(tmp_path, "new.csv")["logit"].to_numpy() == pytest.approx(expected, abs=1e-4)
