from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from fedmolar.data.tables.ratings import read_ratings
from fedmolar.dental.classes import GRADES
from fedmolar.errors import InputError
from references import FIXTURES

CLEAN = pd.read_csv(FIXTURES / "inputs/ratings-row-names/ratings.csv", index_col=0).reset_index(drop=True)
LONG = CLEAN.melt("image", var_name="rater", value_name="rating")
NUMBERED = LONG.assign(rater=LONG.rater.map({"a": 1, "b": 2}))


def mean_kappa(ratings):
    places, scale, _ = ratings
    pairs = [places[list(pair)] for pair in combinations(places, 2)]
    rated = [pair[(pair >= 0).all(axis=1)].to_numpy().T for pair in pairs]
    labels = range(len(scale))
    return np.mean([cohen_kappa_score(*pair, labels=labels, weights="quadratic") for pair in rated])


@pytest.fixture
def read(tmp_path):
    def run(table, **options):
        (tmp_path / "r.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return read_ratings(tmp_path / "r.csv", **options)

    return run


@pytest.mark.parametrize(
    ("name", "refusal", "options", "kappa"),
    [
        ("tooth-column", None, {}, 0.901),
        ("row-names", None, {}, 0.875),
        ("long", None, {}, 0.875),
        ("missing-code", "rows 2, 8: a's rating '99'.* --missing", {"missing": ["99"]}, 0.808),
        ("unused-grade", "a gap in the scale, from 2 to 5", {"categories": list("12345")}, 0.899),
        ("word-order", "depends on the order", {"categories": ["none", "partial", "complete"]}, 0.715),
    ],
)
def test_tables_that_once_gave_a_wrong_kappa(name, refusal, options, kappa):
    path = FIXTURES / f"inputs/ratings-{name}/ratings.csv"
    if refusal:
        with pytest.raises(InputError, match=refusal):
            read_ratings(path)
    assert mean_kappa(read_ratings(path, **options)) == pytest.approx(kappa, abs=5e-4)


FORMS = {
    "pandas index": CLEAN.to_csv(),
    "index saved twice": CLEAN.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "row names as the only ids": CLEAN.set_index("image").rename_axis(None).to_csv(),
    "write.table": CLEAN.set_index("image").to_csv(sep="\t", index_label=False),
    "image last": CLEAN[["a", "b", "image"]],
    "two teeth an image": CLEAN.assign(image=CLEAN.index // 2, Tooth=[38, 48] * 6),
    "facts on the scale": CLEAN.assign(
        sex=[1, 2] * 6, centre=[1, 2, 3] * 4, consensus=CLEAN.a, Total=CLEAN.a + CLEAN.b
    ),
    "totals": CLEAN.to_csv(index=False) + "Total,24,26\nMean,2,2.17\n",
    "SPSS": CLEAN.astype(float).to_csv(index=False, sep=";", decimal=",", float_format="%.2f") + "113; ;#NULL!\n",
    "Stata": CLEAN.to_csv(index=False) + "113,.,.a\n",
    "long with an index": LONG.to_csv(),
    "long with the rater's clinic": LONG.assign(clinic=LONG.rater.str.upper()),
    "full-width digits": LONG.to_csv(index=False).replace("1", "\uff11", 3),
    "pivoted with margins": LONG.pivot_table("rating", "image", "rater", margins=True).to_csv(),
    "spread below": CLEAN.to_csv(index=False) + "Mean,2,2.17\nStd. Deviation,0.85,0.83\n",
    "facts of the image": CLEAN.assign(image_quality=[1, 2] * 6, Visit=[1, 1, 2] * 4),
    "long, a name mistyped": LONG.assign(rater=[*LONG.rater[:-1], "B."]),
    "long from a labelling tool": LONG.set_axis(["task", "annotator_id", "choice"], axis=1),
    "melted": CLEAN.melt("image"),
    "described below": pd.concat([CLEAN.set_index("image"), CLEAN[["a", "b"]].describe()]).to_csv(),
    "kappa below": CLEAN.to_csv(index=False) + "\nKappa,0.875,\n",
    "added by programs": CLEAN.assign(_merge=3, form_1_complete=2, PrimaryLast=1),
    "about the ratings": CLEAN.assign(final_consensus=CLEAN.a, a_confidence=CLEAN.b),
    "long, by radiologist": LONG.rename(columns={"rater": "Radiologist"}),
    "long by tooth": LONG.assign(image=LONG.image // 2, tooth=38 + LONG.image % 2 * 10, date=range(24)),
    "long, other titles": LONG[["rater", "image", "rating"]].set_axis(["Reader", "File name", "Grade"], axis=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_give_the_clean_table(read, form):
    assert read(FORMS[form])[0].to_dict("list") == (CLEAN[["a", "b"]] - 1).to_dict("list")


def test_named_raters_overrule_every_guess(read):
    assert list(read(CLEAN.assign(consensus=CLEAN.a), raters=["A", "consensus"])[0]) == ["a", "consensus"]
    assert mean_kappa(read(CLEAN[["a", "b"]], raters=["a", "b"])) == pytest.approx(0.875)
    assert list(read(pd.concat([LONG, LONG[:12].assign(rater="c")]), raters=["c", "b"])[0]) == ["c", "b"]


@pytest.mark.parametrize(
    ("rows", "options", "categories", "places"),
    [
        ("x,-1,0\ny,1,1", {}, ["-1", "0", "1"], [[0, 1], [2, 2]]),
        ("x,1,5\ny,9,9", {}, ["1", "5", "9"], [[0, 1], [2, 2]]),
        ("x,+,-\ny,-,-", {}, ["+", "-"], [[0, 1], [1, 1]]),
        ('x,",50",0.5\ny,.00,1', {}, ["0", "0.5", "1"], [[1, 1], [0, 2]]),
        ("x,no overlap,No-overlap.\ny,overlap,no_overlap", {}, ["no overlap", "overlap"], [[0, 0], [1, 0]]),
        ("x,none,some\ny,NA,-", {}, ["none", "some"], [[0, 1]]),
        ("x,1,2a\ny,2 C,3B\nz,1.0,NA", {"grades": GRADES}, list("123"), [[0, 1], [1, 2], [0, -1]]),
        ("x,2a,2b\ny,1,1", {"grades": GRADES, "categories": ["1", "2A", "2B"]}, ["1", "2A", "2B"], [[1, 2], [0, 0]]),
        ("x,Low,high\ny,low,LOW", {"categories": ["low", "high"]}, ["low", "high"], [[0, 1], [0, 0]]),
    ],
)
def test_ratings_take_their_place_on_the_scale(read, rows, options, categories, places):
    found, scale, _ = read(f"image,Dr A,Dr B\n{rows}\n", **options)
    assert (scale, found.to_numpy().tolist()) == (categories, places)
    assert list(found) == ["Dr A", "Dr B"]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (CLEAN.replace({"a": {1: -99}, "b": {1: -99}}), {}, "'-99' lies across a gap"),
        (CLEAN.replace({"a": {1: 9}}), {}, "'9' lies across a gap"),
        (CLEAN.assign(a=[0, 0, 0, *CLEAN.a[3:]]), {}, "rows 2, 3, 4: a's rating '0' is never given .* by two"),
        ("image,a,b\nx,no,yes\ny,yes,Not rated\n", {}, "order of no, Not rated, yes"),
        ("image,a,b\nx,1,2\ny,2,?\n", {}, "row 3: b's rating '.' is no number"),
        (CLEAN, {"categories": ["1", "2"]}, "not among the categories"),
        (CLEAN.to_csv(index=False) + ",2,2\n", {}, "row 14: .* remove it"),
        (CLEAN.to_csv(index=False) + "Typetal,2,2\n", {}, "row 14: 'Typetal' is unlike the other names"),
        (CLEAN.to_csv(index=False, header=False), {}, "the header is missing"),
        (pd.concat([LONG, LONG[:1]]), {}, "rows 2, 26: the image '101' is repeated. Each rater"),
        (CLEAN[["image", "a"]].assign(tooth=38), {}, "has 1 rater"),
        (CLEAN.set_index("image").T.rename_axis("Reader").to_csv(), {}, "one row a rater"),
        (CLEAN, {"raters": ["a", "z"]}, "--raters names z"),
        (CLEAN, {"categories": list("123"), "missing": ["3"]}, "each value once"),
        (pd.crosstab(CLEAN.a, CLEAN.b, margins=True).to_csv(), {}, "a table of counts"),
        (CLEAN.groupby(["a", "b"]).size().rename("Freq").reset_index().to_csv(), {}, "'Freq' may be no rater"),
        (CLEAN.assign(a=CLEAN.a - 1, b=5 - CLEAN.a), {}, "to one total"),
        (NUMBERED.set_axis(["bild", "bewerter", "wert"], axis=1), {}, "--column image=, rater= and rating="),
    ],
    ids=range(18),
)
def test_unclear_ratings_are_refused(read, table, options, cause):
    with pytest.raises(InputError, match=cause):
        read(table, **options)


@pytest.mark.parametrize(
    "values",
    [[38, 48] * 6, [1, 2] * 6, 2, range(1, 13), (CLEAN.a + CLEAN.b) / 2, CLEAN.a + CLEAN.b, CLEAN.b - CLEAN.a],
    ids=range(7),
)
def test_a_column_that_is_unlike_the_raters_is_refused_until_they_are_named(read, values):
    with pytest.raises(InputError, match="--raters"):
        read(CLEAN.assign(andet=values))
    assert mean_kappa(read(CLEAN.assign(andet=values), raters=["a", "b"])) == pytest.approx(0.875)


def test_other_titles_are_read_as_the_user_says(read):
    table = NUMBERED.set_axis(["bild", "bewerter", "wert"], axis=1).to_csv()
    ratings = read(table, columns={"image": "bild", "rater": "bewerter", "rating": "wert"})
    assert mean_kappa(ratings) == pytest.approx(0.875)


def test_a_third_rater_who_agrees_is_no_computed_column(read):
    found, *_ = read(CLEAN.assign(b=CLEAN.a, c=CLEAN.a, n=range(1, 13)))
    assert list(found) == ["a", "b", "c"]


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame({"code": [1, 2], "meaning": ["apart", "touching"]}).to_excel(book, sheet_name="Key", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False)
    assert mean_kappa(read_ratings(tmp_path / "r.xlsx")) == pytest.approx(0.875)
