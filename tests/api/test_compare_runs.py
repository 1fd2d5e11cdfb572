import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar.api.compare_runs import join_runs
from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import InputError
from fedmolar.settings.schema import PhantomSettings
from support.commands import table
from support.memory import run_in_memory

SMALL = {"analysis__subgroups": ["tooth"], "arms": ["fedavg"], "train__rounds": 1}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two runs with the same test cases, which the second's manifest has in another order; and one with others."""
    folder = tmp_path_factory.mktemp("runs")
    manifest = write_cohort(folder / "data", PhantomSettings(sites=2, scale=0.08))
    pd.read_csv(manifest)[::-1].to_csv(manifest.with_name("reversed.csv"), index=False)
    run_in_memory(folder / "first", manifest, **SMALL)
    run_in_memory(folder / "second", manifest.with_name("reversed.csv"), **SMALL, train__lr=0.05)
    run_in_memory(folder / "other", manifest, **SMALL, split__seed=1)
    return folder


def test_each_run_is_a_row_of_the_leaderboard_with_its_own_auc(runs, cli, tmp_path):
    outcome = cli("analyze", runs / "first", runs / "second", "--out", tmp_path)
    assert (outcome.code, "after their results were seen" in outcome.out) == (0, True)
    board = table(tmp_path, "tables/leaderboard.csv").set_index("variant")
    for name in ("first", "second"):
        test = table(runs / name, "predictions.csv").query("split == 'test'")
        assert board.loc[name, "auc"] == pytest.approx(roc_auc_score(test["label"], test["logit"]))


def test_cases_are_paired_by_who_they_are_and_not_by_their_place(runs):
    test = join_runs([runs / "first", runs / "second"], ["tooth"]).predictions.query("split == 'test'")
    assert set(test.groupby("case").size()) == {2}
    assert (test.groupby("case")[["patient", "tooth"]].nunique() == 1).all(axis=None)


def test_runs_with_other_test_cases_are_refused(runs):
    with pytest.raises(InputError, match="first and other do not share their test cases"):
        join_runs([runs / "first", runs / "other"], [])
    with pytest.raises(InputError, match="first has no column age"):
        join_runs([runs / "first", runs / "second"], ["age"])
