import re

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar.data.tables.predictions import read_predictions
from fedmolar.dental.classes import OVERLAP
from references import EXPECTED, FIXTURES, TOLERANCE, long_scores

METRICS = (
    "model variant fold seed split site n positives auc auc_low auc_high threshold tp fp tn fn accuracy sensitivity "
    "specificity precision f1 balanced_accuracy youden_j brier ece note"
)
COMPARISONS = "first second variant fold seed split site test difference low high statistic p alpha significant note"
SMALL = "case,label,model,score\nx,0,a,0.1\ny,1,a,0.9\n"


def test_four_columns_are_enough(cli, tmp_path):
    long_scores("clustered")[["case", "label", "model", "score"]].to_csv(tmp_path / "in.csv", index=False)
    outcome = cli(
        "analyze",
        tmp_path / "in.csv",
        "--out",
        tmp_path / "out",
        "--centralized",
        "a",
        "--federated",
        "b",
        "--set",
        "analysis.margin=0.2",
    )
    assert outcome.code == 0 and "non-inferior to pooling" in outcome.out and "margin of 0.2" in outcome.out
    metrics, comparisons = (pd.read_csv(tmp_path / f"out/tables/{name}.csv") for name in ("metrics", "comparisons"))
    assert set(METRICS.split()) <= set(metrics) and set(COMPARISONS.split()) <= set(comparisons)
    assert list(metrics.site) == ["all", "all"]
    assert comparisons.p.item() == pytest.approx(EXPECTED["scores"]["clustered"]["pairs"][0]["p"], abs=TOLERANCE)
    assert (tmp_path / "out/report.html").exists()


def test_a_spreadsheets_spelling_reads_as_the_clean_file(tmp_path):
    (tmp_path / "clean.csv").write_text(
        "case,site,split,label,model,logit\n007,NA,validation,0,a,-0.5\n7,NA,test,1,a,1.25\n"
    )
    typed = "\ufeffScores\n\n Case ;SITE;Split;Label;Model;Logit\n"
    typed += "007;NA;Val;no-overlap;a;-0,5\n\n7.0;NA;TEST;Overlap;a;1,25\n"
    (tmp_path / "typed.csv").write_text(typed, encoding="utf-8")
    clean, found = (
        read_predictions(tmp_path / name, OVERLAP)[0].reset_index(drop=True) for name in ("clean.csv", "typed.csv")
    )
    pd.testing.assert_frame_equal(found, clean)
    assert list(clean.case) == ["007", "7"] and list(clean.site) == ["NA", "NA"]


def test_the_papers_classes_become_labels_and_subclasses(tmp_path):
    (tmp_path / "in.csv").write_text("case,label,model,score\nw,3a,m,1\nx,1,m,0\ny,3A,m,1\nz,1,m,0\n")
    found = read_predictions(tmp_path / "in.csv", OVERLAP)[0]
    assert (list(found.label), list(found.subclass)) == ([1, 0, 1, 0], ["3A", "1", "3A", "1"])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (SMALL + "x,0,a,0.2\n", [], "Rows 2 and 4: case x is repeated"),
        (SMALL + "z,0,a,\n", [], "Row 4: score is missing"),
        (SMALL + "z,,a,0.5\n", [], "row 4: label is empty"),
        (SMALL + "z,maybe,a,0.5\n", [], "unknown label"),
        (SMALL.replace("score", "confidence"), [], "logit or score"),
        (SMALL, ["--set", "analysis.subgroups=[age]"], "no column age"),
        (SMALL, ["--set", "train.lr=1"], "no effect"),
        (SMALL, ["--centralized", "a", "--federated", "a"], "cannot be both"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, tmp_path, text, options, cause):
    (tmp_path / "in.csv").write_text(text)
    outcome = cli("analyze", tmp_path / "in.csv", "--out", tmp_path / "out", *options)
    assert outcome.code == 2 and cause in outcome.err and not (tmp_path / "out").exists()


def test_a_folder_in_use_is_left_alone(cli, tmp_path):
    (tmp_path / "in.csv").write_text(SMALL)
    assert cli("analyze", tmp_path / "in.csv", "--out", tmp_path).code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_percentages_give_aucs_and_no_calibration(cli, tmp_path):
    path = FIXTURES / "inputs/scores-not-probabilities/predictions.csv"
    assert cli("analyze", path, "--out", tmp_path / "out").code == 0
    metrics = pd.read_csv(tmp_path / "out/tables/metrics.csv").set_index("model")
    expected = {name: roc_auc_score(own["label"], own["score"]) for name, own in pd.read_csv(path).groupby("model")}
    assert metrics["auc"].to_dict() == pytest.approx(expected) and metrics[["brier", "ece"]].isna().all(axis=None)


def test_one_column_a_model_gives_each_its_auc(cli, tmp_path):
    wide = pd.read_csv(FIXTURES / "inputs/predictions-wide/predictions.csv")
    wide["fedprox"] = wide["fedavg"].sample(frac=1, random_state=0).to_numpy()
    wide.assign(Wer=["secret-1", "SECRET1", *range(38)]).to_csv(tmp_path / "secret.csv")
    outcome = cli("analyze", tmp_path / "secret.csv", "--out", tmp_path / "out", "--column", "patient=Wer")
    assert "The models are the columns 'centralized', 'fedavg', 'fedprox'" in outcome.out and "secret-1" in outcome.out
    page = (tmp_path / "out/report.html").read_text()
    assert "patient ids that are spelt in two ways: 1" in page and not re.search("(?i)secret[-.1]", page)
    aucs = pd.read_csv(tmp_path / "out/tables/metrics.csv").set_index("model")["auc"].to_dict()
    assert aucs == pytest.approx({model: roc_auc_score(wide["label"], wide[model]) for model in wide.columns[2:]})
