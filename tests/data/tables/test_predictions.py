import pandas as pd
import pytest

from fedmolar.data.tables.predictions import read_predictions
from fedmolar.errors import InputError
from references import FIXTURES

INPUTS = FIXTURES / "inputs"
WIDE = pd.read_csv(INPUTS / "predictions-wide/predictions.csv")
LONG = WIDE.melt(["case", "label"], var_name="model", value_name="score")


@pytest.fixture
def read(tmp_path):
    def run(table, **options):
        (tmp_path / "p.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return read_predictions(tmp_path / "p.csv", **options)

    return run


@pytest.mark.parametrize("code", ["NA", "#N/A", "unknown", "-1", "9999"])
def test_an_unknown_patient_is_as_an_empty_cell_with_a_warning(read, code):
    found = read((INPUTS / "patient-na/predictions.csv").read_text().replace(",NA,", f",{code},"))
    pd.testing.assert_frame_equal(found.rows, read_predictions(INPUTS / "patient-na/expected-like.csv").rows)
    assert found.rows["patient"].eq("").sum() == 720
    assert f"patient is {code!r} (read as unknown)" in found.source.warnings[0]


def test_scores_that_are_no_probabilities_pass_unchanged():
    path = INPUTS / "scores-not-probabilities/predictions.csv"
    found = read_predictions(path)
    assert found.rows["score"].tolist() == pd.read_csv(path)["score"].tolist() and not found.source.warnings


FORMS = {
    "wide": WIDE,
    "wide with an index": WIDE.to_csv(),
    "wide with facts": WIDE.assign(Age=WIDE.fedavg * 50, tooth=38, smoker=WIDE.label, fedavg_pred=1, notes="x"),
    "wide with units": WIDE.set_axis(["image_id", "y_true", "prob_centralized", "fedavg.score"], axis=1),
    "wide with totals": WIDE.to_csv(index=False) + "Average,0.5,0.6,0.6\n",
    "long, other titles": LONG.set_axis(["Filename", "Target", "Method", "y_prob"], axis=1).assign(y_pred=1).to_csv(),
    "long from R": LONG.assign(label=LONG.label == 1).to_csv(sep=";", decimal=","),
    "with residuals": WIDE.assign(RES_1=WIDE.label - WIDE.fedavg, bce_loss=(WIDE.label - WIDE.fedavg) ** 2),
    "melted": WIDE.melt(["case", "label"]),
    "pivot_longer": WIDE.melt(["case", "label"], var_name="name"),
    "Stata's reshape": WIDE.set_axis(["case", "label", "scorecentralized", "scorefedavg"], axis=1),
    "tensors": WIDE.assign(label=WIDE.label.map("tensor({})".format), fedavg=WIDE.fedavg.map("[{}]".format)),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_give_the_long_table(read, form):
    assert read(FORMS[form]).rows[list(LONG)].to_dict("list") == LONG.to_dict("list")


def test_a_wide_table_may_have_logits_local_models_and_no_ids(read):
    rows = read("label,site,local.a_logit,logit_fedavg\n0,a,-1.5,0.5\n1,b,NA,2.5\n").rows
    assert rows[["case", "model", "logit"]].to_numpy().tolist() == [
        ["row 2", "local:a", -1.5],
        ["row 2", "fedavg", 0.5],
        ["row 3", "fedavg", 2.5],
    ]


def test_patients_and_splits_under_other_titles_are_used(read):
    found = read(WIDE.assign(subject_id=WIDE.index // 2, Phase=["train", "Test"] * 20))
    assert found.rows["patient"].nunique() == 20 and found.rows["split"].eq("test").sum() == 40
    assert set(found.rows["model"]) == {"centralized", "fedavg"}


CHOSEN = LONG.assign(score=(LONG.score - 0.5).abs() + 0.5)  # The probability of the likelier class.


def test_high_scores_that_agree_with_their_decisions_are_scores(read):
    assert read(CHOSEN.assign(predicted=CHOSEN.score > 0.8)).source.warnings == []


def first(table, column, value):
    return table.assign(**{column: [value, *table[column][1:]]})


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        (LONG.assign(hospital=["a", "b"] * 40), "If column 'hospital', with its 2 values, holds the sites"),
        (LONG.assign(origin=["train", "test"] * 40), "If column 'origin' tells what the models were trained on"),
        (LONG.assign(site=["north", "North."] * 40), "'north' and 'North.' differ only in"),
        (first(LONG, "score", 336), "row 2: score is 336, while centralized's other scores"),
        (first(LONG.assign(score=LONG.score * 100), "score", 999), "row 2: score 999 lies far"),
        (LONG.rename(columns={"score": "logit"}), "If it holds probabilities, name it score"),
        (LONG.assign(score=LONG.score.round()), "only two values"),
        (LONG.assign(y_true=LONG.label, label=LONG.score.round()), "'y_true' differs from it"),
        (CHOSEN[CHOSEN.model == "fedavg"], "fedavg's score is never below a half"),
        (LONG.assign(is_train=[True, False] * 40), "column 'is_train' does not choose rows"),
        (LONG.assign(study_id=LONG.index % 40 // 2), "If 'study_id' is that column, name it patient"),
        (LONG.assign(patient=[f"1.{n % 20}e+09" for n in range(80)]), "a long id that a spreadsheet rounded"),
    ],
    ids=range(12),
)
def test_what_may_be_misread_is_a_warning(read, table, warning):
    [found] = read(table).source.warnings
    assert warning in found


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (first(LONG, "score", -99), "row 2: score -99 lies far"),
        (first(LONG, "score", -1), "row 2: score -1 lies far"),
        (first(WIDE, "fedavg", "."), "row 2: fedavg has no score"),
        (first(WIDE, "fedavg", "about 0.4"), "row 2: fedavg must be a finite number"),
        (WIDE.set_axis(["case", "label", "logit_0", "logit_1"], axis=1), "one model's scores for the two classes"),
        (WIDE.assign(centralized=1 - WIDE.fedavg), "one model's scores for the two classes"),
        (WIDE[["case", "label"]], "no column of scores"),
        (LONG.drop(columns="case"), "no column named case"),
        (LONG.pivot(index=["case", "label"], columns="model").to_csv(), "column 3 holds numbers but has no title"),
        (CHOSEN.assign(prediction_label=LONG.score > 0.5), "the probability of the class that was chosen"),
        (WIDE.assign(centralized_neg=1 - WIDE.centralized), "one model's scores for the two classes"),
        (WIDE[["case", "label"]].assign(prob_0=1 - WIDE.fedavg), "'prob_0' is the negative class's"),
    ],
    ids=range(12),
)
def test_unclear_predictions_are_refused(read, table, cause):
    with pytest.raises(InputError, match=cause):
        read(table)
