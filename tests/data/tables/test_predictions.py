import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar.data.tables.predictions import read_predictions
from fedmolar.dental.classes import OVERLAP, task_of
from fedmolar.errors import InputError
from references import FIXTURES

INPUTS = FIXTURES / "inputs"
WIDE = pd.read_csv(INPUTS / "predictions-wide/predictions.csv")
LONG = WIDE.melt(["case", "label"], var_name="model", value_name="score")


@pytest.fixture
def read(tmp_path):
    def run(table, **options):
        (tmp_path / "p.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return read_predictions(tmp_path / "p.csv", OVERLAP, **options)

    return run


@pytest.mark.parametrize("code", ["NA", "#N/A", "unknown", "-1"])
def test_an_unknown_patient_is_as_an_empty_cell(read, code):
    found = read((INPUTS / "patient-na/predictions.csv").read_text().replace(",NA,", f",{code},"))
    pd.testing.assert_frame_equal(found[0], read_predictions(INPUTS / "patient-na/expected-like.csv", OVERLAP)[0])
    assert found[0]["patient"].eq("").sum() == 720
    assert any(note.startswith("No patient is named for 360 cases") for note in found[1].notes)


def test_scores_that_are_no_probabilities_pass_unchanged():
    path = INPUTS / "scores-not-probabilities/predictions.csv"
    found = read_predictions(path, OVERLAP)
    assert found[0]["score"].tolist() == pd.read_csv(path)["score"].tolist() and not found[1].warnings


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
    "Stata's reshape": WIDE.set_axis(["case", "label", "scorecentralized", "scorefedavg"], axis=1),
    "tensors": WIDE.assign(label=WIDE.label.map("tensor({})".format), fedavg=WIDE.fedavg.map("[{}]".format)),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_give_the_long_table(read, form):
    assert read(FORMS[form])[0][list(LONG)].to_dict("list") == LONG.to_dict("list")


def test_a_wide_table_may_have_logits_local_models_and_no_ids(read):
    rows = read("label,site,local.a_logit,logit_fedavg\n0,a,-1.5,0.5\n1,b,NA,2.5\n")[0]
    assert rows[["case", "model", "logit"]].to_numpy().tolist() == [
        ["row 2", "local:a", -1.5],
        ["row 2", "fedavg", 0.5],
        ["row 3", "fedavg", 2.5],
    ]


@pytest.mark.parametrize(
    ("title", "values", "role"),
    [
        ("Phase", ["train", "Test"] * 20, "split"),
        ("hospital", ["a", "b"] * 20, "site"),
        ("study_id", WIDE.index // 2, "patient"),
    ],
)
def test_a_column_whose_meaning_is_open_is_refused_until_the_user_says(read, title, values, role):
    table = WIDE.assign(**{title: values})
    with pytest.raises(InputError, match=f"add --column {role}={title}. If no column does, add --column {role}=$"):
        read(table)
    assert read(table, columns={role: title})[0][role].nunique() == len(set(values))
    rows = read(table, columns={role: ""})[0]
    assert role not in rows and set(rows["model"]) == {"centralized", "fedavg"}


def test_the_negative_classs_score_is_refused_and_the_positives_read():
    folder, task = INPUTS / "negative-class-score", task_of(["no", "yes"])
    for name, its_task in (("predictions.csv", task), ("two-models.csv", OVERLAP)):
        with pytest.raises(InputError, match="by its title the negative class's"):
            read_predictions(folder / name, its_task)
    rows = read_predictions(folder / "clean.csv", task)[0]
    assert roc_auc_score(rows["label"], rows["score"]) == pytest.approx(0.894, abs=5e-4)


def first(table, column, value):
    return table.assign(**{column: [value, *table[column][1:]]})


@pytest.mark.parametrize(
    ("table", "cause", "columns"),
    [
        (first(LONG, "score", -99), "far from its others, as in .*row 2", {"score": "score"}),
        (first(LONG, "score", 336), "far from its others", {"score": "score"}),
        (first(LONG.assign(score=LONG.score * 100), "score", 999), "far from its others", {"score": "score"}),
        (LONG.rename(columns={"score": "logit"}), "If it holds probabilities", {"logit": "logit"}),
        (LONG.assign(score=(LONG.score - 0.5).abs() + 0.5), "never below a half", {"score": "score"}),
        (LONG.assign(score=LONG.score - LONG.label), "higher for no-overlap", {"score": "score"}),
        (LONG.assign(y_true=LONG.label, label=LONG.score.round()), "either could be the truth", {"label": "y_true"}),
        (WIDE.set_axis(["case", "label", "p_0", "p_1"], axis=1), "by its title", {"models": "p_0,p_1"}),
        (WIDE.to_csv(index=False) + "Højeste værdi,1,0.99,0.98\n", "row 42: .* sums up others", {"case": "case"}),
        (pd.concat([WIDE] * 3).drop(columns="case"), "there 3 times", {"case": ""}),
        (WIDE.assign(case=[f"{n // 2}.{('png', 'jpg')[n % 2]}" for n in range(40)]), "suffix", {"case": "case"}),
        (WIDE.drop(columns="case").assign(Bild=list("ab" * 20)), "may name the cases", {"case": "Bild"}),
    ],
    ids=range(12),
)
def test_what_may_be_misread_is_refused_with_the_option_that_settles_it(read, table, cause, columns):
    [(role, title)] = columns.items()
    with pytest.raises(InputError, match=f"{cause}.* --column {role}={title}"):
        read(table)
    assert len(read(table, columns=columns)[0]) >= 80


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (first(WIDE, "fedavg", "."), "row 2: fedavg has no score"),
        (first(WIDE, "fedavg", "about 0.4"), "row 2: fedavg must be a finite number"),
        (WIDE.set_axis(["case", "label", "logit_0", "logit_1"], axis=1), "'logit_0' is by its title"),
        (WIDE.assign(centralized=1 - WIDE.fedavg), "one model's scores for the two classes"),
        (WIDE[["case", "label"]], "no column of scores"),
        (WIDE.melt(["case", "label"], var_name="name"), "--column model=name"),
        (LONG.drop(columns="case"), "no column named case"),
        (LONG.pivot(index=["case", "label"], columns="model").to_csv(), "column 3 holds numbers but has no title"),
        (LONG.assign(site=["north", "North."] * 40), "north, North. hardly differ"),
        (LONG.assign(patient=[f"1.{n % 20}e+09" for n in range(80)]), "a long id that a spreadsheet has rounded"),
    ],
    ids=range(10),
)
def test_unclear_predictions_are_refused(read, table, cause):
    with pytest.raises(InputError, match=cause):
        read(table)
