import subprocess
import sys

import pytest

from fedmolar.data.manifest import parse_manifests, read_manifest
from fedmolar.errors import InputError
from fedmolar.settings.loading import load_settings
from references import FIXTURES


@pytest.fixture
def write(tmp_path):
    def save(text, name="manifest.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def read(*paths, settings=()):
    return read_manifest(paths, load_settings("demo", settings))


def test_a_spreadsheet_becomes_cases(write, tmp_path):
    text = (
        "Our study\nImage;Label;Site;Patient;Split;Age Group;Fold\n"
        "crops\\a.png;2a;NA;007;Val;old;3\n/data/b.png;1.0;Sa\u0303o  Paulo;7.0;;;4\n../c.png;1;São Paulo;8;TEST;;\n"
    )
    manifest = read(write(text))
    assert manifest.cases.to_dict("list") == {
        "image": [str(tmp_path / "crops/a.png"), "/data/b.png", str(tmp_path.parent / "c.png")],
        "label": [1, 0, 0],
        "site": ["NA", "São Paulo", "São Paulo"],
        "patient": ["007", "7", "8"],
        "split": ["validation", "", "test"],
        "subclass": ["2A", "1", "1"],
        "age group": ["old", "", ""],
        "manifest_fold": ["3", "4", ""],
    }
    assert (manifest.classes, manifest.crop_recipe, manifest.phantoms) == (("no-overlap", "overlap"), None, False)
    assert "1 = no overlap" in manifest.notes[0]
    assert "Age group" in read(write(text), settings=["analysis.subgroups=[Age group]"]).cases


def test_two_columns_are_enough(write):
    cases = read(write("image,label\na.png,0\nb.png,1\n")).cases
    assert cases[["site", "patient", "split"]].to_numpy().tolist() == [["site-1", "a.png", ""], ["site-1", "b.png", ""]]


def test_the_recipe_and_phantoms_are_read(write):
    manifest = read(write("image,label,crop_recipe,source\na,0,paper,phantom\nb,1,paper,clinic\n"))
    assert (manifest.crop_recipe, manifest.phantoms) == ("paper", True)


@pytest.mark.parametrize("names", [("north.csv", "south.csv"), ("north/manifest.csv", "south/manifest.csv")])
def test_several_manifests_are_several_sites_each_with_its_own_scheme(write, names):
    first = write("image,label,patient,device\na,0,1,x\nb,1,2,y\n", names[0])
    second = write("image,label,patient\nc,1,1\nd,2B,3\n", names[1])
    checked = parse_manifests([first, second], load_settings("demo"))
    cases = checked.manifest.cases
    assert cases["site"].tolist() == ["north", "north", "south", "south"]
    assert (cases["label"].tolist(), cases["device"].tolist()) == ([0, 1, 0, 1], ["x", "y", "", ""])
    assert checked.errors == []
    assert f"{first}, row 2 and {second}, row 2: the same patient ids" in checked.warnings[0]
    with pytest.raises(InputError, match="named twice"):
        read(first, first)


def test_simulated_sites_replace_the_given_ones(write):
    rows = "".join(f"{n}.png,{'ab'[n % 2]},{'xy'[n % 2]}\n" for n in range(12))
    manifest = read(write(f"image,label,site\n{rows}"), settings=["data.sites=3", "data.classes=[a,b]"])
    assert manifest.cases["site"].value_counts().to_dict() == {"site-1": 4, "site-2": 4, "site-3": 4}
    assert manifest.cases["manifest_site"].tolist() == ["x", "y"] * 6
    assert manifest.classes == ("a", "b")


def test_every_problem_is_listed_with_its_rows(write):
    rows = [",0,a,1,", "b,,a,2,", "c,x,a,3,", "d,1,,4,", "e,1,All,5,", "f,1,a,6,dev", "g,1,a,7,train", "h,1,a,7,test"]
    with pytest.raises(InputError) as refusal:
        read(write("\n".join(["image,label,site,patient,split", *rows, "i,0,b,2,"])))
    for problem in (
        "has 8 problems",
        "row 2: image is empty",
        "row 3: label is empty",
        "row 4: unknown label 'x'",
        "row 5: site is empty",
        "row 6: the site name 'all' is reserved",
        "row 7: unknown split 'dev'",
        "rows 8, 9: patient 7 is in train and test",
        "rows 3, 10: patient 2 is at two sites (a and b)",
    ):
        assert problem in str(refusal.value)


def test_too_many_sites_are_refused(write):
    with pytest.raises(InputError, match="257 sites; the limit is 256"):
        read(write("image,label,site\n" + "".join(f"{n},{n % 2},{n}\n" for n in range(257))))


def test_the_readers_import_no_heavy_library():
    code = "import sys, fedmolar.data.checks; sys.exit(bool({'torch', 'monai', 'pydicom', 'cv2'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def parse(path, *settings):
    return parse_manifests([path], load_settings("demo", settings))


@pytest.mark.parametrize(
    "code",
    [
        "NA",
        "#N/A",
        "unknown",
        "nan",
        ".",
        "#NULL!",
        "-99",
        "?",
        "Anonymous",
        "999",
        "0",
        "(blank)",
        "k.A.",
        "Unknown patient",
    ],
)
def test_a_code_for_an_unknown_patient_reads_as_an_empty_cell(write, code):
    def text(unknown):
        return "image,label,patient\n" + "".join(f"{n},{n % 2},{unknown if n > 9 else n // 2 + 1}\n" for n in range(22))

    checked = parse(write(text(code)))
    assert checked.manifest.cases.equals(read(write(text(""))).cases)
    assert checked.manifest.cases["patient"].nunique() > 12
    assert f"patient is {code!r} (read as unknown)" in checked.warnings[0]


@pytest.mark.parametrize("odd", ["tbd", "9999"])
def test_an_id_unlike_the_others_with_the_most_cases_is_a_warning(write, odd):
    rows = "".join(f"{n},{n % 2},{patient}\n" for n, patient in enumerate([1, 1, 2, 3, *[odd] * 3]))
    [warning] = parse(write(f"image,label,patient\n{rows}")).warnings
    assert f"{odd!r} has 3 cases" in warning


def test_an_id_that_may_be_real_stays(write):
    rows = "".join(f"{n},{n % 2},{patient}\n" for n, patient in enumerate([0, 0, 99, 99, 999, *["tbd"] * 10]))
    checked = parse(write(f"image,label,patient\n{rows}"))
    assert checked.manifest.cases["patient"].nunique() == 4
    assert "'tbd' has 10 cases, and no other has more than 2" in checked.warnings[0]


@pytest.mark.parametrize("title", ["patient_id", "PatientID", "Patient.No", "subject", "Participant ID", "MRN"])
def test_a_patient_column_under_another_title_is_used_and_named(write, title):
    checked = parse(write(f"image,label,{title}\na,0,12.0\nb,1,12\nc,0,13\n"))
    assert checked.manifest.cases["patient"].tolist() == ["12", "12", "13"]
    assert f"{title!r} is taken to name the patient" in checked.warnings[0]


def test_guessed_ids_that_join_no_images_leave_the_split_as_it_was(write):
    assert read(write("image,label,patient_id\na,0,1\nb,1,2\n")).cases["patient"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "title",
    [
        "Clinic",
        "centre",
        "Hospital Name",
        "institution",
        "site_id",
        "center.ID",
        "Klinikum",
        "acquisition_site",
        "source",
    ],
)
def test_a_likely_site_column_is_named_in_a_warning(write, title):
    text = (FIXTURES / "inputs/site-column-name/manifest.csv").read_text().replace("Clinic", title)
    [warning] = parse(write(text)).warnings
    assert f"one site. If column {title!r}, with its 2 values, holds the sites, name it site" in warning


def test_what_r_writes_for_empty_cells(write):
    text = '"","image","label","site","patient","split","subclass"\n'
    text += '"1","a",TRUE,"x",1,"test","2A"\n"2","b",FALSE,NA,2,NA,NA\n'
    checked = parse(write(text))
    cases = checked.manifest.cases[["label", "split", "subclass"]]
    assert cases.to_numpy().tolist() == [[1, "test", "2A"], [0, "", ""]] and not checked.errors
    assert "row 3: 'NA' counts as a site's name" in checked.warnings[0]


def test_a_likely_split_column_is_named_in_a_warning(write):
    [warning] = parse(write("image,label,patient,Set\na,0,1,Train\nb,1,2,test\n")).warnings
    assert "To keep to column 'Set', name it split" in warning


COPIES = [f"pano{n // 3}_jpg.rf.{n:032x}.jpg" for n in range(6)]


@pytest.mark.parametrize("row", ["{name},{label},", "crop{place}.png,{label},{name}"])
def test_roboflow_copies_are_one_patient(write, row):
    names = [*COPIES, "old/pano1.jpg", "other.jpg"]
    rows = [row.format(name=name, label=place % 2, place=place) for place, name in enumerate(names)]
    checked = parse(write("\n".join(["image,label,patient", *rows])))
    assert checked.manifest.cases["patient"].tolist() == [*["pano0"] * 3, *["pano1"] * 4, "other.jpg"]
    assert "Roboflow's copies of 2 pictures" in checked.warnings[-1]


def test_roboflow_copies_that_the_manifest_parts_are_named(write):
    apart = parse(write(f"image,label,split\n{COPIES[0]},0,train\n{COPIES[1]},0,test\n"))
    assert "patient pano0 is in train and test" in apart.errors[0]
    named = parse(write(f"image,label,patient\n{COPIES[0]},0,a\n{COPIES[1]},0,b\n"))
    assert "copies of one picture, such as pano0, but their patients differ" in named.warnings[0]
