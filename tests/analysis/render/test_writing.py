import csv
import re

import docx
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from PIL import Image

from fedmolar_analysis.render.document import Figure, Paragraph, PatientPage, ReportTable, Section
from fedmolar_analysis.render.grid import to_grid, to_latex
from fedmolar_analysis.render.style import Palette, new_figure
from fedmolar_analysis.render.writing import write_report

HOSTILE = ["<script>alert(1)</script>", "=1+1", r"\input{x} 5% & $\bad{$ _#", "[1]"]


def hostile_section():
    figure = new_figure(1.5, 4)
    axes = figure.subplots()
    axes.set_yticks(range(4), HOSTILE)
    axes.set_title(HOSTILE[2])
    table = pd.DataFrame({"site": HOSTILE, HOSTILE[1]: [0.1 + 0.2, np.nan, -1, 2]})
    return Section(
        HOSTILE[0], [Paragraph(*HOSTILE[:2]), ReportTable(table, "t", HOSTILE[0]), Figure(figure, "f", '"><script>')]
    )


def test_a_users_text_stays_text_and_every_file_is_the_same_each_time(tmp_path):
    for name in ("first", "second"):
        page = write_report([hostile_section()], tmp_path / name, HOSTILE[0]).read_text()
    assert "<script" not in page and "&lt;script&gt;alert(1)" in page
    rows = list(csv.reader((tmp_path / "first/tables/t.csv").read_text().splitlines()))
    assert rows[:3] == [["site", "'=1+1"], [HOSTILE[0], "0.30000000000000004"], ["'=1+1", ""]]
    latex = (tmp_path / "first/tables/t.tex").read_text()
    assert r"\textbackslash{}input\{x\} 5\% \& \$\textbackslash{}bad\{\$ \_\# & $-$1.000 \\" in latex
    assert "\n{[}1{]} &" in latex and r"\textless{}script" in latex
    for name in ("report.html", "figures/f.pdf", "figures/f.png"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()


def test_a_rebuild_removes_its_own_stale_files_and_no_others(tmp_path):
    table = pd.DataFrame({"a": [1]})
    write_report([Section("s", [ReportTable(table, "old", "")])], tmp_path, "")
    for name in ("tables/mine.csv", "notes.txt"):
        (tmp_path / name).write_text("keep")
    (tmp_path / ".report-files").write_text(
        (tmp_path / ".report-files").read_text() + "notes.txt\ntables/../notes.txt\n"
    )
    write_report([Section("s", [ReportTable(table, "new", "")])], tmp_path, "")
    assert sorted(path.name for path in (tmp_path / "tables").iterdir()) == ["mine.csv", "new.csv", "new.tex"]
    assert (tmp_path / "notes.txt").exists()


def test_notes_become_footnotes_and_empty_columns_go():
    grid = to_grid(ReportTable(pd.DataFrame({"n": [1, 2], "p": [None, None], "note": ["both; one", "both"]}), "t", ""))
    assert (grid.header, grid.marks, grid.notes) == (["n"], ["a", ""], [("", "Both."), ("a", "One.")])


def test_a_long_latex_table_goes_on_over_pages_and_loses_no_row():
    table = pd.DataFrame({"n": range(100), "text": "word " * 15, "note": "a note"})
    latex = to_latex(ReportTable(table, "t", "Caption"))
    pages = [re.findall(r"^(\d+) &", page, re.MULTILINE) for page in latex.split(r"\clearpage")]
    assert [int(n) for page in pages for n in page] == list(range(100)) and max(map(len, pages)) <= 20
    assert latex.count(r"\label") == latex.count("A note.") == 1 and latex.count("{lp{22em}}") == len(pages)


def test_eighteen_arms_get_eighteen_colours_in_any_order():
    arms = ["local:a", "centralized", "fedavg", *(f"arm{number}" for number in range(15))]
    colours = [to_hex(Palette(arms).colour(arm)) for arm in arms]
    assert len(set(colours)) == 18 and colours == [to_hex(Palette(arms[::-1]).colour(arm)) for arm in arms]
    assert Palette(["fedavg"]).colour("fedavg") == Palette(arms).colour("fedavg")


def test_the_word_file_has_the_pages_text_and_numbers_and_no_picture_of_a_patient(tmp_path):
    section, scan = (
        hostile_section(),
        PatientPage(Section("Scans", [Figure(new_figure(1, 1, False), "scan", "")]), "scans", "has one."),
    )
    long = ReportTable(pd.DataFrame({"n": range(201)}), "long", "Bell\x07.")
    write_report([section, Section("More", [scan, long])], tmp_path, HOSTILE[0])
    word = docx.Document(tmp_path / "report.docx")
    (table,), text = word.tables, [paragraph.text for paragraph in word.paragraphs]
    assert [[cell.text for cell in row.cells] for row in table.rows[1:]] == [
        *map(list, zip(HOSTILE, ["0.300", "", "−1.000", "2.000"], strict=True))
    ]
    assert {f"Table 1. {HOSTILE[0]}", "Table 2. Bell\ufffd.", "Its 201 rows are in tables/long.csv."} <= set(text)
    assert len(word.inline_shapes) == 1 and "patients/scans.html has one." in text
    assert sorted(path.name for path in tmp_path.glob("patients/*")) == ["scan.pdf", "scan.png", "scans.html"]
    assert [
        path.read_text().count("<img") for path in (tmp_path / "report.html", tmp_path / "patients/scans.html")
    ] == [1, 1]
    with Image.open(tmp_path / "figures/f.png") as figure:
        assert figure.size == (1200, 450) and round(figure.info["dpi"][0]) == 300


def test_a_word_file_that_somebody_wrote_in_is_kept(tmp_path):
    def build(text):
        write_report([Section("s", [Paragraph(text)])], tmp_path, "")
        return {path.name: docx.Document(path).paragraphs[-1].text for path in tmp_path.glob("*.docx")}

    build("first")
    assert build("second") == {"report.docx": "second"}
    edited = docx.Document(tmp_path / "report.docx")
    edited.add_paragraph("mine")
    edited.save(tmp_path / "report.docx")
    assert build("third") == build("third") == {"report.docx": "third", "report-edited-1.docx": "mine"}
