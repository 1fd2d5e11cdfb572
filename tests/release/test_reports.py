"""What release 1 wrote still opens, and gives the same numbers."""

import shutil

import pandas as pd
import pytest

from support.commands import RELEASE_1, table

NAMES = ["model", "arm", "variant", "fold", "seed", "site", "split", "test", "first", "second", "question", "rule"]
NAMES += ["scaling", "risk", "round", "label"]


@pytest.mark.parametrize("run", ["cases", "histograms", "summaries", "folds"])
def test_a_released_run_reports_the_same_numbers(cli, tmp_path, run, undrawn):
    folder = shutil.copytree(RELEASE_1 / run, tmp_path / run, ignore=shutil.ignore_patterns("tables"))
    assert cli("report", folder).code == 0
    assert (folder / "report.html").exists() and (folder / "model-card.md").exists()
    for path in sorted((RELEASE_1 / run / "tables").glob("*.csv")):
        then, now = table(path.parent, path.name), table(folder / "tables", path.name)
        assert set(then) <= set(now), path.name
        keys = [column for column in NAMES if column in then]
        numbers = [column for column in then.select_dtypes("number") if column not in keys]
        both = then.merge(now, "left", on=keys, suffixes=("", " now"), validate="one_to_one") if numbers else then
        for column in numbers:
            known = both[both[column].notna()]
            expected = pytest.approx(known[column].tolist(), abs=1e-9)
            assert known[f"{column} now"].tolist() == expected, (path.name, column)


def test_a_released_model_predicts_the_same(cli, tmp_path):
    model = RELEASE_1 / "cases/models/fedavg-default-fold0-seed0.safetensors"
    assert cli("predict", model, RELEASE_1 / "cohort/site-1", "--out", tmp_path / "new.csv").code == 0
    then, now = table(RELEASE_1, "predicted.csv"), table(tmp_path, "new.csv")
    columns = ["probability", "decision", "class", "logit"]
    clear = (then["logit"] - then.loc[then["decision"] == 1, "logit"].min()).abs() > 1e-4  # Of the threshold itself.
    pd.testing.assert_frame_equal(now.loc[clear, columns], then.loc[clear, columns], atol=1e-4)
