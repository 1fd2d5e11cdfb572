import pandas as pd
import pytest

from fedmolar.data.tables.ratings import read_ratings
from references import EXPECTED, FIXTURES, TOLERANCE


def test_kappas_and_their_summary_match_r(cli, tmp_path):
    outcome = cli("agreement", FIXTURES / "stats/ratings_5cat.csv", "--out", tmp_path / "out")
    expected, found = (
        pd.DataFrame(EXPECTED["kappa"]["ratings_5cat"]["pairs"]),
        pd.read_csv(tmp_path / "out/tables/agreement.csv"),
    )
    assert found[["first", "second"]].equals(expected[["first", "second"]])
    kappas = expected.kappa_quadratic
    assert list(found.kappa) == pytest.approx(list(kappas), abs=TOLERANCE)
    assert (
        f"mean of {kappas.mean():.3f}, a median of {kappas.median():.3f} and a range of {kappas.min():.3f}"
        in outcome.out
    )
    least = expected.melt("kappa_quadratic", ["first", "second"]).groupby("value").kappa_quadratic.mean().idxmin()
    assert f"least with the others: {least}," in outcome.out and (tmp_path / "out/figures/agreement.pdf").exists()


@pytest.mark.parametrize(
    ("rows", "categories", "places"),
    [
        ("x,1,2a\ny,2C,3B\nz,1.0,NA", [], [[0, 1], [1, 2], [0, -1]]),
        ("x,2,10\ny,9,\nz,,", [], [[0, 2], [1, -1]]),
        ("x,1,4\ny,2,2", ["1", "2", "3", "4"], [[0, 3], [1, 1]]),
        ("x,Low,high\ny,low,LOW", ["low", "high"], [[0, 1], [0, 0]]),
        ("x,2a,2b\ny,1,1", ["1", "2A", "2B"], [[1, 2], [0, 0]]),
    ],
)
def test_ratings_take_their_place_on_the_scale(tmp_path, rows, categories, places):
    (tmp_path / "in.csv").write_text(f"image,Dr A,Dr B\n{rows}\n")
    ratings = read_ratings(tmp_path / "in.csv", categories)
    assert ratings.places.to_numpy().tolist() == places and list(ratings.places) == ["Dr A", "Dr B"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("image,a\nx,1\n", [], "2 to 100 raters"),
        ("image,a,b\nx,1,2\nx,2,2\n", [], "rows 2, 3: the image 'x' is repeated"),
        ("image,a,b\nx,1,2\ny,2,?\n", [], "row 3: b's rating '?' is not a number"),
        ("image,a,b\nx,1,2\ny,2,3\n", ["--categories", "1,2"], "not among the categories"),
    ],
)
def test_bad_ratings_exit_2(cli, tmp_path, text, options, cause):
    (tmp_path / "in.csv").write_text(text)
    outcome = cli("agreement", tmp_path / "in.csv", "--out", tmp_path / "out", *options)
    assert outcome.code == 2 and cause in outcome.err


def test_a_scale_of_words_comes_with_a_warning_about_its_order(tmp_path):
    (tmp_path / "in.csv").write_text("image,a,b\nx,low,medium\ny,high,low\n")
    ratings = read_ratings(tmp_path / "in.csv")
    assert ratings.categories == ["high", "low", "medium"] and "is alphabetical" in ratings.source.warnings[0]


def test_a_single_category_gives_an_empty_cell_and_its_reason(cli, tmp_path):
    (tmp_path / "in.csv").write_text("image,a,b\nx,1,1\ny,1,1\n")
    assert cli("agreement", tmp_path / "in.csv", "--out", tmp_path / "out").code == 0
    row = pd.read_csv(tmp_path / "out/tables/agreement.csv").iloc[0]
    assert pd.isna(row.kappa) and "same category" in row.note


def test_a_missing_code_is_refused_until_it_is_named(cli, tmp_path):
    arguments = ("agreement", FIXTURES / "inputs/ratings-missing-code/ratings.csv", "--out", tmp_path / "out")
    refused = cli(*arguments)
    assert refused.code == 2 and "rows 2, 8: a's rating '99'" in refused.err and "--missing=99" in refused.err
    assert "a mean of 0.808" in cli(*arguments, "--missing=99").out


def test_a_column_left_out_is_named_on_the_screen_and_in_the_report(cli, tmp_path):
    outcome = cli("agreement", FIXTURES / "inputs/ratings-tooth-column/ratings.csv", "--out", tmp_path / "out")
    assert "a mean of 0.901" in outcome.out and "Warning: ratings.csv: left out" in outcome.out
    page = (tmp_path / "out/report.html").read_text()
    assert "left out, as no rater" in page and str(FIXTURES) not in page
