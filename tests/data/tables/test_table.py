import datetime
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from fedmolar.data.tables.table import name_rows, read_table
from fedmolar.errors import InputError
from fedmolar_analysis.files import write_csv
from references import FIXTURES

CLEAN = {"case": ["007", "8"], "site": ["NA", "São Paulo"], "score": [0.25, 1.0]}


@pytest.fixture
def table(tmp_path):
    def read(content, required=("case",), name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, required, **options)

    return read


def contents(table):
    return table.cells.assign(score=table.numbers("score")).to_dict("list")


@pytest.mark.parametrize("required", [("case", "score"), ()])
@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("case,site,score\n007,NA,0.25\n8,São Paulo,1\n", [2, 3]),
        ("case;site;score\r\n007;NA;0,25\r\n8;São Paulo;1,0", [2, 3]),
        ("case\tsite\tscore\r007\tNA\t0,25\r8\tSão Paulo\t1\r", [2, 3]),
        ('\ufeff" Case ", SITE\u00a0,Score\n"007", NA ,"0,25"\n8, "São Paulo",1e0\n', [2, 3]),
        ("Scores, June\n\ncase,site,score\n007,NA,0.25\n\n,,\n8,São Paulo,1\n\n", [4, 7]),
        ('"Two\nlines";;\ncase;site;score\n007;NA;.25\n8;São Paulo;1\n', [3, 4]),
        ("sep=;\n;case;site;score;\n;007;NA;0.25;\n;8;São Paulo;1;\n", [3, 4]),
        ("case,site,score\n007,NA,0.25,\n8,São Paulo,1,,,,,,,\n", [2, 3]),
        ('"case" "site" "score"\n"007" NA 0.25\n"8" "São Paulo" 1\n', [2, 3]),
        ("case,site,score\n007,NA,0.25\n\ufeffcase,site,score\n8\u200b,São Paulo,1\n", [2, 4]),
        ("case,site,score\n007,NA,0.25\n8,São Paulo,1\n\nTotal,,1.25\nMean:,,0.625\n", [2, 3]),
    ],
)
def test_spreadsheet_forms_give_the_clean_table_and_their_own_row_numbers(table, text, rows, required):
    read = table(text, required)
    assert contents(read) == CLEAN
    assert list(read.cells.index) == rows


def test_xlsx_gives_the_same_table_from_the_sheet_that_holds_it(tmp_path):
    book = Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Data")
    for row in (["Scores"], [], ["Case", "Site", "Score"], [7, "NA", 0.25], [], [8.0, "São Paulo", 1]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    read = read_table(tmp_path / "t.xlsx", ["case"])
    assert contents(read) == CLEAN
    assert list(read.cells.index) == [4, 6]
    assert read.titles["site"] == "Site"

    sheet["B4"] = datetime.datetime(2024, 2, 1)
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", ["case"]).cells.at[4, "site"] == "2024-02-01"

    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"several sheets \(Data, Data Copy\)"):
        read_table(tmp_path / "t.xlsx", ["case"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("case,score\n", "no rows"),
        ("name,score\n1,2\n", "no column named case. The columns are: name, score. .* --column case=TITLE"),
        ("a/1.png,0\na/2.png,1\n", "the header is missing.* such as case"),
        ("case,Score,score\n1,2,3\n", "two columns are named score"),
        ("Title\ncase,score\n1,0,5\n", "row 3: more cells"),
        ("case,score\n1,0\n1,0,5,6,7,8\n", "row 3: more cells"),
        ('case,score\n"1,0\n2,1\n', "never closed"),
        ("case,site\n1,Århus\n".encode("cp1252"), "not UTF-8"),
        ("case,site\n1,a\n".encode("utf-16"), "not UTF-8"),
        ("case" + ",x" * 2000 + "\n1\n", "or 2,000 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_table_names_the_cause(table, content, cause):
    with pytest.raises(InputError, match=cause):
        table(content)


@pytest.mark.parametrize(("name", "cause"), [("t.xlsx", "not a whole xlsx"), ("t.xls", "Save it as xlsx")])
def test_other_workbooks_are_named(table, name, cause):
    with pytest.raises(InputError, match=cause):
        table("case\n1\n", name=name)


@pytest.mark.parametrize("rows", [4, 500])
def test_rows_past_the_limit_are_refused(table, rows):
    assert len(table("case\n" + "1\n" * 3, max_rows=3).cells) == 3
    with pytest.raises(InputError, match="limit of 3"):
        table("case\n" + "1\n" * rows, max_rows=3)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["0,5", "1.234"], "row 3: score '1.234' is ambiguous"),
        (["2", "1,234"], "row 3: score '1,234' is ambiguous"),
        (["1.234,5", "2"], "row 2: score '1.234,5' is ambiguous"),
        (["85", "85%"], "row 3: score '85%' is ambiguous"),
        (["<0.1", "inf", "1_0", "1"], "rows 2, 3, 4: score must be a finite number, but is '<0.1'"),
    ],
)
def test_unclear_numbers_are_refused(table, cells, cause):
    with pytest.raises(InputError, match=cause):
        table("case;score\n" + "".join(f"a;{cell}\n" for cell in cells)).numbers("score")


def test_one_clear_decimal_comma_settles_the_column(table):
    numbers = table("case;score\na;1,234\nb;−0,5\nc;\nd;NA\n").numbers("score")
    assert numbers.tolist() == pytest.approx([1.234, -0.5, float("nan"), float("nan")], nan_ok=True)


TEXT = st.text("ab=+-@'\",;\t\né1", min_size=1, max_size=6).filter(
    # A cell with lines of bare commas is refused as a stray quotation mark.
    lambda text: text == text.strip() and not {",", "\n"} <= set(text)
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(TEXT, st.floats(allow_nan=False, allow_infinity=False)), min_size=1, max_size=5))
def test_what_fedmolar_writes_it_reads_back(tmp_path_factory, rows):
    path, written = tmp_path_factory.getbasetemp() / "written.csv", pd.DataFrame(rows, columns=["case", "score"])
    write_csv(path, written)
    assert contents(read_table(path, ["case", "score"])) == written.to_dict("list")


def test_long_lists_of_rows_are_cut_short():
    assert name_rows([3]) == "row 3"
    assert name_rows(range(1, 14)) == "rows 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 3 more"


@pytest.mark.parametrize("required", [("case",), ()])
@pytest.mark.parametrize(
    "text",
    [
        '"case" "score"\n"1" "a" 0.5\n"2" "b" NA\n',
        '"case","score"\n"1","a",0.5\n"2","b",NA\n',
        "case\tscore\n1\ta\t0.5\n2\tb\t.\n",
        '"";"case";"score"\n"1";"a";0,5\n"2";"b";NA\n',
        ";case;score\n0;a;,50\n1;b;.a\n",
        ",case,score\n0,a,.5\n1,b,#NULL!\n2,Total,.5\n",
    ],
)
def test_row_names_and_missing_values_of_statistics_packages(table, text, required):
    read = table(text, required)
    assert list(read.cells) == ["column 1", "case", "score"] and list(read.cells["case"]) == ["a", "b"]
    assert read.numbers("score").tolist() == pytest.approx([0.5, float("nan")], nan_ok=True)


def test_a_stray_quote_names_the_cell_that_swallowed_rows():
    with pytest.raises(InputError, match=r"row 4, column notes: .*'approx 2'.* swallows the 5 rows below"):
        read_table(FIXTURES / "inputs/stray-quotes/manifest.csv", ["image"])


@pytest.mark.parametrize(
    "rows",
    [
        'a,north,"\nb,north,"\n',
        'a,",x\nb,",y\n',
        'a,north,"2 mm\nb,north\nc,north,"quoted, well"\n',
        'a,north,"2 mm\nb,north,x\nd",north,x\nc,north,y\n',
        'a,north,"2 mm\n' + "b,north,\n" * 20_000 + 'c,north,3"\n',
    ],
    ids=range(5),
)
def test_other_stray_quotes_are_refused_at_their_row(table, rows):
    with pytest.raises(InputError, match=r"row 2\b.* swallows"):
        table(f"case,site,notes\n{rows}")


def test_a_note_of_several_lines_is_one_cell(table):
    note = "deep, mesial, close\nsee CBCT, MRI, notes\n2,5 mm"
    assert table(f'case,site,notes\na,north,"{note}"\nb,north,3"\n').cells["notes"].tolist() == [note, '3"']


def test_a_word_for_totals_is_a_value_where_it_may_be_one(table):
    assert len(table("model,case\nmean,a\nmean,b\n").cells) == 2
    assert len(table("patient,case\nAda,a\nMax,b\n").cells) == 2
    assert len(table("notes,case\n,a\ntotal,b\n").cells) == 2


@pytest.mark.parametrize("empty", [",\r\n", '"",""\n'])
def test_empty_rows_do_not_count_towards_the_limit(table, empty):
    assert len(table("case,site\n" + "a,b\n" * 72 + empty * 5000, max_rows=72).cells) == 72


def test_empty_rows_down_to_excels_last_do_not_count(table):
    assert len(table("case,site\n" + "a,b\n" * 72 + ",\n" * (2**20 - 73), max_rows=72).cells) == 72


def test_a_file_is_opened_once(table, monkeypatch):
    opened, real = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, mode="r", **more: opened.append(mode) or real(path, mode, **more))
    table('case,notes\na,"two\nlines"\n')
    assert opened == ["wb", "rb"]


def test_a_role_is_found_by_its_name_by_a_known_title_or_as_the_user_says(table):
    roles = ("image", "label")
    read = table("Study 2\nid,File Name,Ground.Truth\n7,a,1\n", roles)
    assert read.cells.to_dict("list") == {"id": ["7"], "image": ["a"], "label": ["1"]}
    assert read.notes[0] == "Column 'File Name' is read as image."
    read = table("Studie 2\nBild;label;Befund\na;x;1\n", roles, columns={"image": "bild", "label": "Befund"})
    assert read.cells.to_dict("list") == {"image": ["a"], "manifest_label": ["x"], "label": ["1"]}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({}, "any of 'target', 'class' could be the label. Say which, as with --column label=target"),
        ({"label": "klass"}, "no column 'klass' for label. Did you mean class"),
        ({"lable": "class"}, "--column lable= names no role of this table. Did you mean label"),
    ],
)
def test_an_unclear_role_is_refused(table, columns, cause):
    with pytest.raises(InputError, match=cause):
        table("image,target,class\na,1,0\n", ("image", "label"), columns=columns)


@pytest.mark.parametrize(
    ("title", "flags", "role"),
    [("Exclude", ["", "YES", "no"], "exclude"), ("filter_$", ["1", "0", "1,00"], "include")],
)
def test_a_column_that_may_choose_rows_is_refused_until_the_user_says(table, title, flags, role):
    text = f"case;{title}\n" + "".join(f"{case};{flag}\n" for case, flag in zip("abc", flags, strict=True))
    with pytest.raises(InputError, match=f"--column '?{role}={title[:6]}.*add --column {role}=$"):
        table(text)
    assert table(text, columns={role: title}).cells.to_dict("list") == {"case": ["a", "c"]}
    assert len(table(text, columns={role: ""}).cells) == 3
    with pytest.raises(InputError, match=f"row 5: {role} is 'blurred'"):
        table(f"{text}d;blurred\n", columns={role: title})


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    frame = pd.DataFrame({"patient": ["p", "p", "q", "r", "r"], "case": list("abcde"), "score": [1, None, 3, 4, 5]})
    frame.set_index(["patient", "case"]).to_excel(tmp_path / "t.xlsx")
    cells = read_table(tmp_path / "t.xlsx", ["case"]).cells
    assert list(cells["patient"]) == list("ppqrr") and list(cells["score"]) == ["1", "", "3", "4", "5"]


@pytest.mark.parametrize(
    "score",
    [
        "25%",
        "25,0 %",
        "[0.25]",
        "[[2.5e-01]]",
        "np.float32(0.25)",
        "tensor([0.2500], device='cuda:0', dtype=torch.half)",
    ],
)
def test_numbers_and_ids_as_scripts_write_them(table, score):
    read = table(f'case,score\n="007","{score}"\n')
    assert contents(read) == {"case": ["007"], "score": [0.25]}


@pytest.mark.parametrize("score", ["[0.25 0.75]", "[0.25, 0.75]", "tensor([0.25, 0.75])", "[1,2]", "(0.25)"])
def test_several_numbers_in_a_cell_are_refused(table, score):
    with pytest.raises(InputError, match="row 2: score must be a finite number"):
        table(f'case,score\na,"{score}"\n').numbers("score")


def test_what_a_sheet_does_not_show_is_refused(tmp_path):
    book, path = Workbook(), tmp_path / "m.xlsx"
    for row in (["image", "label"], ["a", 0], ["b", 1], ["c", 0]):
        book.active.append(row)
    book.active.row_dimensions[3].hidden = book.active.row_dimensions[9].hidden = True
    book.save(path)
    with pytest.raises(InputError, match=r"row 3: hidden or filtered out.* --column hidden=exclude"):
        read_table(path)
    assert list(read_table(path, columns={"hidden": "exclude"}).cells["image"]) == ["a", "c"]
    assert list(read_table(path, columns={"hidden": "include"}).cells["image"]) == ["a", "b", "c"]
    book.active["B4"] = "=1-B3"
    book.save(path)
    with pytest.raises(InputError, match="from cell B4, were never calculated"):
        read_table(path)


def test_a_strict_workbook_is_named(tmp_path):
    pd.DataFrame({"image": ["a"]}).to_excel(tmp_path / "plain.xlsx")
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict:
        for name in plain.namelist():
            old, new = b"schemas.openxmlformats.org/officeDocument/2006/", b"purl.oclc.org/ooxml/officeDocument/"
            strict.writestr(name, plain.read(name).replace(old, new))
    with pytest.raises(InputError, match=r"Strict Open XML workbook. Save it as an ordinary"):
        read_table(tmp_path / "strict.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("m.xlsx", bytes.fromhex("d0cf11e0a1b11ae1"), "has a password"), ("m.csv", b'"a,b"\n"1,2"\n', "in a single cell")],
)
def test_a_locked_workbook_and_unparted_rows_are_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / name)
