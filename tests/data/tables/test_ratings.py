from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from fedmolar.data.tables.ratings import read_ratings
from fedmolar.errors import InputError
from references import FIXTURES

CLEAN = pd.read_csv(FIXTURES / "inputs/ratings-row-names/ratings.csv", index_col=0).reset_index(drop=True)
LONG = CLEAN.melt("image", var_name="rater", value_name="rating")
NUMBERED = LONG.assign(rater=LONG.rater.map({"a": 1, "b": 2}))


def mean_kappa(ratings):
    pairs = [ratings.places[list(pair)] for pair in combinations(ratings.places, 2)]
    rated = [pair[(pair >= 0).all(axis=1)].to_numpy().T for pair in pairs]
    labels = range(len(ratings.categories))
    return np.mean([cohen_kappa_score(*pair, labels=labels, weights="quadratic") for pair in rated])


@pytest.fixture
def read(tmp_path):
    def run(table, **options):
        (tmp_path / "r.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return read_ratings(tmp_path / "r.csv", **options)

    return run


@pytest.mark.parametrize(
    ("name", "options", "kappa", "warning"),
    [
        ("tooth-column", {}, 0.901, "'tooth'"),
        ("row-names", {}, 0.875, "'column 1'"),
        ("missing-code", {"missing": ["99"]}, 0.808, None),
        ("unused-grade", {}, 0.590, "no rating lies between 2 and 5"),
        ("unused-grade", {"categories": list("12345")}, 0.899, None),
        ("long", {}, 0.875, None),
    ],
)
def test_tables_that_once_gave_a_wrong_kappa(name, options, kappa, warning):
    ratings = read_ratings(FIXTURES / f"inputs/ratings-{name}/ratings.csv", **options)
    assert mean_kappa(ratings) == pytest.approx(kappa, abs=5e-4)
    assert [warning in text for text in ratings.source.warnings] == ([True] if warning else [])


FORMS = {
    "pandas index": CLEAN.to_csv(),
    "index saved twice": CLEAN.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "row names as the only ids": CLEAN.set_index("image").rename_axis(None).to_csv(),
    "write.table": CLEAN.set_index("image").to_csv(sep="\t", index_label=False),
    "index, then ids of any title": CLEAN.rename(columns={"image": "Bild"}).to_csv(),
    "image last": CLEAN[["a", "b", "image"]],
    "two teeth an image": CLEAN.assign(image=CLEAN.index // 2, Tooth=[38, 48] * 6),
    "facts on the scale": CLEAN.assign(
        sex=[1, 2] * 6, centre=[1, 2, 3] * 4, consensus=CLEAN.a, Total=CLEAN.a + CLEAN.b
    ),
    "facts of any title": CLEAN.assign(dente=[38, 48] * 6, lfd=range(1, 13), obs=["blurred", *[""] * 11]),
    "totals": CLEAN.to_csv(index=False) + "Total,24,26\nMean,2,2.17\n",
    "SPSS": CLEAN.astype(float).to_csv(index=False, sep=";", decimal=",", float_format="%.2f") + "113; ;#NULL!\n",
    "Stata": CLEAN.to_csv(index=False) + "113,.,.a\n",
    "long with an index": LONG.to_csv(),
    "long with an id": LONG.rename(columns={"image": "Bild"}).rename_axis("id").to_csv(),
    "long with the rater's clinic": LONG.assign(clinic=LONG.rater.str.upper()),
    "full-width digits": LONG.to_csv(index=False).replace("1", "\uff11", 3),
    "pivoted with margins": LONG.pivot_table("rating", "image", "rater", margins=True).to_csv(),
    "spread below": CLEAN.to_csv(index=False) + "Mean,2,2.17\nStd. Deviation,0.85,0.83\n",
    "facts of the image": CLEAN.assign(image_quality=[1, 2] * 6, Visit=[1, 1, 2] * 4),
    "long, a name mistyped": LONG.assign(rater=[*LONG.rater[:-1], "B."]),
    "long from a labelling tool": LONG.set_axis(["task", "annotator_id", "choice"], axis=1),
    "melted": CLEAN.melt("image"),
    "described below": pd.concat([CLEAN.set_index("image"), CLEAN[["a", "b"]].describe()]).to_csv(),
    "kappa below": CLEAN.to_csv(index=False) + "N,12,12\n\nKappa,0.875,\n",
    "added by programs": CLEAN.assign(_merge=3, form_1_complete=2, PrimaryLast=1),
    "about the ratings": CLEAN.assign(final_consensus=CLEAN.a, a_confidence=CLEAN.b),
    "a mean of any title": CLEAN.assign(snit=(CLEAN.a + CLEAN.b) / 2),
    "a sum of any title": CLEAN.assign(i_alt=CLEAN.a + CLEAN.b),
    "a difference of any title": CLEAN.assign(forskel=CLEAN.b - CLEAN.a),
    "long, by radiologist": LONG.rename(columns={"rater": "Radiologist"}),
    "long by tooth": LONG.assign(image=LONG.image // 2, tooth=38 + LONG.image % 2 * 10, date=range(24)),
    "long, other titles": LONG[["rater", "image", "rating"]].set_axis(["Reader", "File name", "Grade"], axis=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_give_the_clean_table(read, form):
    assert read(FORMS[form]).places.to_dict("list") == (CLEAN[["a", "b"]] - 1).to_dict("list")


def test_named_raters_overrule_every_guess(read):
    assert list(read(CLEAN.assign(consensus=CLEAN.a), raters=["A", "consensus"]).places) == ["a", "consensus"]
    assert mean_kappa(read(CLEAN[["a", "b"]], raters=["a", "b"])) == pytest.approx(0.875)
    assert list(read(pd.concat([LONG, LONG[:12].assign(rater="c")]), raters=["c", "b"]).places) == ["c", "b"]


@pytest.mark.parametrize(
    ("text", "categories"),
    [
        ("image,a,b\nx,-1,0\ny,1,1\n", ["-1", "0", "1"]),
        ("image,a,b\nx,1,5\ny,9,9\n", ["1", "5", "9"]),
        ("image,a,b,c\nx,10,20,15\ny,99,80,90\n", ["10", "15", "20", "80", "90", "99"]),
        ("image,a,b\nx,+,-\ny,-,-\n", ["+", "-"]),
        ("image;a;b\nx;,50;0.5\ny;,00;1\n", ["0", "0.5", "1"]),
        ("image,a,b\nx,no overlap,No-overlap.\ny,overlap,no_overlap\n", ["no overlap", "overlap"]),
        ("image,a,b\nx,none,some\ny,NA,-\n", ["none", "some"]),
    ],
)
def test_values_that_look_like_codes_but_are_ratings(read, text, categories):
    assert read(text).categories == categories


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (CLEAN.replace({"a": {1: -99}, "b": {1: 999}}), {}, "--missing=-99,999"),
        (CLEAN.replace({"a": {1: 9}}), {}, "--missing=9;"),
        (CLEAN.to_csv(index=False) + ",24,26\n", {}, "row 14: no image is named"),
        (pd.concat([LONG, LONG[:1]]), {}, "rows 2, 26: the image '101' is repeated. Each rater"),
        (CLEAN[["image", "a"]].assign(tooth=38), {}, "It has 1 rater"),
        (CLEAN.assign(dente=[38, 48] * 6, Alter=[35, 50, 41] * 4), {}, "'a', 'dente' have no values in common"),
        (CLEAN.set_index("image").T.rename_axis("Reader").to_csv(), {}, "one row a rater"),
        (CLEAN, {"raters": ["a", "z"]}, "--raters names z"),
        (CLEAN, {"categories": list("123"), "missing": ["3"]}, "3 is in both"),
        (pd.crosstab(CLEAN.a, CLEAN.b, margins=True).to_csv(), {}, "a table of counts"),
        (CLEAN.assign(c=[99] * 9 + [1, 2, 3]), {}, "--missing=99"),
        (CLEAN.groupby(["a", "b"]).size().rename("Freq").reset_index().to_csv(), {}, "'Freq' seems to count"),
        (CLEAN.assign(a=CLEAN.a - 1, b=5 - CLEAN.a), {}, "every row adds up to 4"),
        (NUMBERED.set_axis(["bild", "bewerter", "wert"], axis=1).to_csv(), {}, "'bild' occurs once with each of"),
    ],
    ids=range(14),
)
def test_unclear_ratings_are_refused(read, table, options, cause):
    with pytest.raises(InputError, match=cause):
        read(table, **options)


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        (CLEAN.assign(kvalitet=[1, 2] * 6), "'kvalitet' counts as a rater, but is unrelated"),
        (CLEAN.assign(gold_standard=CLEAN.a), "'gold_standard' counts as a rater. If it is a reference"),
        ("image,a,b\nx,no,yes\ny,yes,Not rated\n", "'not rated' counts as a category"),
        (CLEAN.assign(status=2), "'status' counts as a rater, but is unrelated"),
        (CLEAN.assign(a=[0, 0, 0, *CLEAN.a[3:]]), "rows 2, 3, 4: no two raters give 0 to the same image"),
        (CLEAN.assign(a=[-1, -1, -1, *CLEAN.a[3:] - 1], b=CLEAN.b - 1), "add --missing=-1"),
    ],
    ids=range(6),
)
def test_what_may_be_no_rater_or_no_rating_is_kept_with_a_warning(read, table, warning):
    assert warning in read(table).source.warnings[0]


def test_a_third_rater_who_agrees_is_no_computed_column(read):
    ratings = read(CLEAN.assign(b=CLEAN.a, c=CLEAN.a, n=range(1, 13)))
    assert list(ratings.places) == ["a", "b", "c"]


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame({"code": [1, 2], "meaning": ["apart", "touching"]}).to_excel(book, sheet_name="Key", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False)
    assert mean_kappa(read_ratings(tmp_path / "r.xlsx")) == pytest.approx(0.875)
