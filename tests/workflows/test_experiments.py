"""Real simulator runs with several folds, seeds and left-out sites."""

import pytest

from support.commands import Command, flags, table

pytestmark = pytest.mark.nvflare
QUICK = {"train__rounds": 1, "model__name": "support.own_code:tiny_network"}


def test_over_all_folds_each_seed_tests_each_case_once(tmp_path):
    settings = flags(arms=["centralized", "fedavg"], seeds=[3, 4], split__fold="all", **QUICK)
    assert "Leaderboard" in Command("demo", "--out", tmp_path, *settings).finish()
    tested = table(tmp_path, "predictions.csv").query("split == 'test'")
    assert set(tested.groupby(["model", "seed", "case"]).size()) == {1}
    assert len(tested) == 2 * 2 * table(tmp_path, "split.csv")["case"].nunique()
    assert not tested.query("seed == 3")["logit"].isin(tested.query("seed == 4")["logit"]).all()
    board = table(tmp_path, "tables/leaderboard.csv")
    assert board[["folds", "seeds"]].to_numpy().tolist() == [[3, 2], [3, 2]]


def test_a_left_out_site_never_trains_and_is_tested_whole(tmp_path):
    Command(
        "demo", "--out", tmp_path, *flags(arms=["centralized", "ditto"], split__leave_site_out=True, **QUICK)
    ).finish()
    split, predictions = table(tmp_path, "split.csv"), table(tmp_path, "predictions.csv")
    without = predictions.query("variant == 'without:site-2' and site == 'site-2'")
    assert set(without["split"]) == {"test"} and len(without) == 2 * (split["site"] == "site-2").sum()
    assert set(table(tmp_path, "training/updates.csv").query("variant == 'without:site-2'")["site"]) == {
        "site-1",
        "site-3",
    }
    pooled = table(tmp_path, "training/models.csv").query("model == 'centralized'").set_index("variant")["images"]
    negatives = split.query("split == 'train' and label == 0 and site != 'site-2'")
    assert pooled["without:site-2"] == 2 * len(negatives)
    assert table(tmp_path, "tables/site-left-out.csv")["site"].nunique() == 3
