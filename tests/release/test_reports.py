"""What the releases wrote still opens, and gives the same numbers."""

import re
import shutil

import pandas as pd
import pytest

from fedmolar_analysis.results.rows import AT_THRESHOLD
from support.commands import RELEASE_1, RELEASE_2, table

NAMES = ["model", "arm", "variant", "fold", "seed", "site", "split", "test", "first", "second", "question", "rule"]
NAMES += ["scaling", "risk", "round", "label", "column", "value"]
AT_A_THRESHOLD = [*AT_THRESHOLD, "worst_site_j", "avoided_per_100", "missed_per_100"]


# An AUC's interval now holds in small samples, and a small Platt fit shrinks towards no change.
REVISED = re.compile(r".*auc_(low|high).*|threshold_(probability|calibrated).*")
RUNS = [RELEASE_1 / run for run in ("cases", "histograms", "summaries", "folds")]
RUNS += [RELEASE_2 / run for run in ("networks", "heads", "histograms")]


def corrected(source, name, then):
    """A released table without what has been revised, and put right where release 1 was wrong."""
    run = source.name if source.parent == RELEASE_1 else None
    then = then[then["scaling"] != "platt"] if "scaling" in then else then
    if run in ("histograms", "summaries") and "family" in then:
        # Centralized against federated was the primary comparison only with cases.
        others = then["family"] == "other pairs"
        primary = others & (then["first"] == "centralized")
        then.loc[others & then["p"].notna(), "alpha"] = 0.05 / 3
        then.loc[primary, "alpha"] = 0.05
    if (run, name) == ("folds", "model-by-site"):
        # It showed the first fold of the first variant, which lost.
        rows = table(RELEASE_1 / run, "tables/metrics.csv").query("variant == 'fast' and split == 'test'")
        then = rows.query("site != 'all'").pivot_table("auc", "model", "site").add_prefix("AUC at ").reset_index()
    return then


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_released_run_reports_the_same_numbers(cli, tmp_path, run, undrawn):
    folder = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("tables"))
    assert cli("report", folder).code == 0
    assert (folder / "report.html").exists() and (folder / "model-card.md").exists()
    if run.name == "folds":  # The card is about the variant that won, on every case.
        card = (folder / "model-card.md").read_text()
        assert "those of the variant fast" in card and "| fedavg | 56/136 | 0.612 (" in card
        assert "That is the split of fold 0, one of 3." in card
    for path in sorted(run.glob("tables/*.csv")):
        then, now = corrected(run, path.stem, table(path.parent, path.name)), table(folder / "tables", path.name)
        assert set(then) <= set(now), path.name
        keys = [column for column in NAMES if column in then]
        if not (
            numbers := [
                column
                for column in then.select_dtypes("number")
                if column not in keys and not REVISED.fullmatch(column)
            ]
        ):
            continue
        both = then.merge(now, "left", on=keys, suffixes=("", " now"), validate="one_to_one")
        # Where no threshold did better than chance, release 1 gave one that called every case positive.
        withdrawn = both.reindex(columns=["note now"]).astype(str)["note now"].str.contains("better than chance")
        if "youden_j" in then and "split" in then:
            assert not (both["youden_j"][withdrawn & (both["split"] == "validation")] > 0).any()
        for column in numbers:
            known = both[both[column].notna() & ~(withdrawn & (column in AT_A_THRESHOLD))]
            expected = pytest.approx(known[column].tolist(), abs=1e-9)
            assert known[f"{column} now"].tolist() == expected, (path.name, column)


def test_a_released_model_predicts_the_same(cli, tmp_path):
    model = RELEASE_1 / "cases/models/fedavg-default-fold0-seed0.safetensors"
    assert cli("predict", model, RELEASE_1 / "cohort/site-1", "--out", tmp_path / "new.csv").code == 0
    then, now = table(RELEASE_1, "predicted.csv"), table(tmp_path, "new.csv")
    columns = ["probability", "decision", "class", "logit"]
    clear = (then["logit"] - then.loc[then["decision"] == 1, "logit"].min()).abs() > 1e-4  # Of the threshold itself.
    pd.testing.assert_frame_equal(now.loc[clear, columns], then.loc[clear, columns], atol=1e-4)
