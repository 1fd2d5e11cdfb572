"""Studies with several folds, seeds and left-out sites."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from support.commands import run_info, table
from support.memory import run_in_memory


def test_over_all_folds_each_seed_tests_each_case_once(tmp_path):
    run_in_memory(tmp_path, arms=["centralized", "fedavg"], seeds=[3, 4], split__fold="all", train__rounds=1)
    tested = table(tmp_path, "predictions.csv").query("split == 'test'")
    assert set(tested.groupby(["model", "seed", "case"]).size()) == {1}
    assert len(tested) == 2 * 2 * table(tmp_path, "split.csv")["case"].nunique()
    run_in_memory(tmp_path / "alone", arms=["fedavg"], seeds=[4], split__fold=2, train__rounds=1)
    alone = table(tmp_path / "alone", "predictions.csv").query("split == 'test'")
    assert tested.query("model == 'fedavg' and seed == 4 and fold == 2")["logit"].tolist() == alone["logit"].tolist()


def test_a_left_out_site_never_trains_and_is_tested_whole(tmp_path):
    run_in_memory(tmp_path, arms=["centralized", "ditto"], split__leave_site_out=True, train__rounds=1)
    split, predictions = table(tmp_path, "split.csv"), table(tmp_path, "predictions.csv")
    without = predictions.query("variant == 'without:site-2' and site == 'site-2'")
    assert set(without["split"]) == {"test"} and len(without) == 2 * (split["site"] == "site-2").sum()
    updates = table(tmp_path, "training/updates.csv")
    assert set(updates.query("variant == 'without:site-2'")["site"]) == {"site-1", "site-3"}
    pooled = table(tmp_path, "training/models.csv").query("model == 'centralized'").set_index("variant")["images"]
    negatives = split.query("split == 'train' and label == 0 and site != 'site-2'")
    assert pooled["without:site-2"] == 2 * len(negatives)


def test_a_local_model_is_trained_once_and_gives_what_training_it_for_each_left_out_site_gives(tmp_path, monkeypatch):
    study = {"arms": ["local"], "split__leave_site_out": True, "train__rounds": 2}
    once = run_in_memory(tmp_path / "once", **study)
    monkeypatch.setattr("fedmolar.protocol.plan.StudyPlan.original_of", lambda *_: None)
    each = run_in_memory(tmp_path / "each", **study)
    assert [len(federation.exchanges("TrainRound")) for federation in (once, each)] == [3 * 2, 9 * 2]
    models = [f"models/{path.name}" for path in (tmp_path / "each/models").iterdir()]
    for name in ("predictions.csv", "training/history.csv", *models):
        assert (tmp_path / "once" / name).read_bytes() == (tmp_path / "each" / name).read_bytes()
    assert sorted(once.scalars, key=str) == sorted(each.scalars, key=str)
    assert run_info(tmp_path / "once")["rounds_done"] == run_info(tmp_path / "once")["rounds_total"] == 18


@pytest.mark.parametrize("final", [{}, {"train__average_last": 2}, {"train__final": "best_validation"}])
def test_the_global_model_that_scores_a_test_only_site_is_saved_and_follows_train_final(tmp_path, final):
    """Ditto's global model is FedAvg's, and that of fine-tuning is FedAvg's after the federated rounds."""
    variants = {"all": {"arms": ["fedavg", "ditto"]}, "longer": {"arms": ["finetune"], "train.rounds": 4}}
    settings = {"federation__test_only": ["site-3"], "train__schedule": "constant", "train__lr": 0.03}
    run_in_memory(tmp_path, variants=variants, **settings, **final)
    fedavg = load_file(tmp_path / "models/fedavg-all-fold0-seed0.safetensors")
    for name in ("ditto-all", "finetune-longer"):
        np.testing.assert_equal(load_file(tmp_path / f"models/{name}-fold0-seed0.safetensors"), fedavg)
    away = table(tmp_path, "predictions.csv").query("site == 'site-3'").pivot(index="case", columns="model")["logit"]
    assert away["ditto"].equals(away["fedavg"]) and away["finetune"].equals(away["fedavg"])
