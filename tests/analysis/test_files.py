import pandas as pd

from fedmolar_analysis.files import write_csv


def test_whole_numbers_stay_whole_beside_empty_cells_and_formulas_stay_text(tmp_path):
    table = pd.DataFrame({"tooth": pd.Series([38, None], dtype=object), "=title": ["=1+1", "-2"]})
    write_csv(tmp_path / "table.csv", table.set_axis([7, 7]))
    assert (tmp_path / "table.csv").read_text() == "tooth,'=title\n38,'=1+1\n,-2\n"
