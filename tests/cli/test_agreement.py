import pandas as pd
import pytest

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


def test_a_single_category_gives_an_empty_cell_and_its_reason(cli, tmp_path):
    (tmp_path / "in.csv").write_text("image,a,b\nx,1,1\ny,1,1\n")
    assert cli("agreement", tmp_path / "in.csv", "--out", tmp_path / "out").code == 0
    row = pd.read_csv(tmp_path / "out/tables/agreement.csv").iloc[0]
    assert pd.isna(row.kappa) and "same category" in row.note


def test_a_gap_in_the_scale_is_refused_until_the_scale_is_given(cli, tmp_path):
    text = (FIXTURES / "inputs/ratings-unused-grade/ratings.csv").read_text()
    (tmp_path / "secret-name.csv").write_text(text.replace("image", "Bild", 1))
    arguments = ("agreement", tmp_path / "secret-name.csv", "--out", tmp_path / "out", "--column", "image=Bild")
    refused = cli(*arguments)
    assert refused.code == 2 and "--categories, as in 1..5" in refused.err and not (tmp_path / "out").exists()
    assert "a mean of 0.899" in cli(*arguments, "--categories", "1..5").out
    assert "secret-name" not in (tmp_path / "out/report.html").read_text()
