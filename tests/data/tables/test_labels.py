import shlex
from types import SimpleNamespace

import pytest

from fedmolar.data.tables.labels import read_labels
from fedmolar.data.tables.table import read_table
from fedmolar.dental.classes import task_of
from fedmolar.errors import InputError
from fedmolar.settings import load_settings


@pytest.fixture
def labels(tmp_path):
    def read(cells, classes=None, header="label"):
        (tmp_path / "t.csv").write_text(f"image;{header}\n" + "".join(f"a;{cell}\n" for cell in cells))
        found = read_labels(table := read_table(tmp_path / "t.csv", ["label"]), task_of(classes))
        return SimpleNamespace(values=found["label"], subclasses=found["subclass"], problems=table.errors)

    return read


@pytest.mark.parametrize(
    ("cells", "classes", "values", "subclasses"),
    [
        (["0", "1E+00", "1.000", "0,0"], None, [0, 1, 1, 0], ["", "", "", ""]),
        (["1", "2a", "3 C", "1.0"], None, [0, 1, 1, 0], ["1", "2A", "3C", "1"]),
        (["No overlap", "OVERLAP", "no_overlap", "no-overlap"], None, [0, 1, 0, 0], ["", "", "", ""]),
        (["TRUE", "False"], None, [1, 0], ["", ""]),
        (["TRUE", "False"], ("benign", "malignant"), [1, 0], ["", ""]),
        ([".00", "1.00", ",00"], None, [0, 1, 0], ["", "", ""]),
        (["Benign", "malignant"], ("benign", "malignant"), [0, 1], ["", ""]),
        (["1", "0"], ("benign", "malignant"), [1, 0], ["", ""]),
        (["1", "0"], ("1", "0"), [0, 1], ["", ""]),
        (["-1", "1"], ("-1", "1"), [0, 1], ["", ""]),
        (["HER2-", "her2+"], ("HER2-", "HER2+"), [0, 1], ["", ""]),
    ],
)
def test_each_scheme(labels, cells, classes, values, subclasses):
    read = labels(cells, classes)
    assert (read.values.tolist(), read.subclasses.tolist(), read.problems) == (values, subclasses, [])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["0", "1", "2A"], "mix 0/1 (row 2) with 1, 2A, 2B, 2C, 3A, 3B, 3C (row 4)"),
        (["1", "1"], 'rows 2, 3: label "1" is ambiguous'),
        (["1", "overlap"], 'row 2: label "1" is ambiguous'),
        (["0", "maybe", "1", "maybe"], "rows 3, 5: unknown label 'maybe'"),
        (["0", "1", "2"], "row 4: unknown label '2'"),
        (["0", "1", "0.5"], "row 4: unknown label '0.5'"),
    ],
)
def test_unclear_labels_are_refused(labels, cells, cause):
    [problem] = labels(cells).problems
    assert cause in problem


def test_a_subclass_column_counts_only_if_it_agrees(labels):
    agreeing = labels(["1;2a", "1;3B"], header="label;subclass")
    assert (agreeing.values.tolist(), agreeing.subclasses.tolist(), agreeing.problems) == ([1, 1], ["2A", "3B"], [])
    assert labels(["0;2A", "1;1"], header="label;subclass").subclasses.tolist() == ["", ""]


def test_the_reading_gives_each_spelling_its_class(tmp_path):
    (tmp_path / "t.csv").write_text("image,label\na,1\nb,2a\nc,3 C\n")
    read_labels(table := read_table(tmp_path / "t.csv", ["label"]), task_of(None))
    assert "as 1 = no-overlap; 2a, 3 C = overlap." in table.notes[-1]


def test_two_classes_must_differ(labels):
    with pytest.raises(InputError, match="must differ"):
        labels(["a"], ("no caries", "No-caries"))


@pytest.mark.parametrize(
    ("cells", "header"),
    [(["1", "2a", "3C", "2"], "label"), (["0;1", "1;2A", "1;3C", "1;2B"], "label;subclass")],
)
def test_three_grades_gather_the_papers_classes_from_either_column(labels, cells, header):
    read = labels(cells, ("1", "2", "3"), header)
    assert list(read.values) == [0, 1, 2, 1] and not read.problems


def test_two_merged_classes_are_no_grades(labels):
    assert "unknown label '0'" in labels(["0", "1"], ("1", "2", "3")).problems[0]


@pytest.mark.parametrize("own", [["0", "1", "2"], ["maybe", "no", "yes"], ["01", "a, b", "it's"], ["1", "2", "3"]])
def test_three_labels_of_a_users_own_get_the_line_that_makes_them_classes(labels, own):
    setting = shlex.split(labels(own).problems[-1].partition("add --set ")[2].partition(" for classes")[0])
    read = labels(own, load_settings("paper", setting).data.classes)
    assert list(read.values) == [0, 1, 2] and not read.problems
