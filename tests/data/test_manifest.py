import pandas as pd
import pytest

from fedmolar.data.manifest import read_images, read_manifests
from fedmolar.data.tables.patients import with_dicom_ids
from fedmolar.dental.classes import OVERLAP, task_of
from fedmolar.errors import InputError
from fedmolar.settings.schema import DataSettings
from references import FIXTURES

DICOMS = FIXTURES / "inputs/dicom-patient-id/images"  # The first two are one patient's, as are the next two.
COPIES = [f"pano{n // 3}_jpg.rf.{n:032x}.jpg" for n in range(6)]


@pytest.fixture
def write(tmp_path):
    def save(text, name="manifest.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def read(*paths, subgroups=(), **settings):
    manifest = read_manifests(paths, OVERLAP, DataSettings(**settings), subgroups)
    manifest.raise_errors()
    return manifest


def test_a_row_without_the_subclass_that_gives_its_grade_is_refused(write):
    path = write("image,label,subclass,patient\na.png,0,1,a\nb.png,1,2A,b\nc.png,1,,c\n")
    (error,) = read_manifests([path], task_of(("1", "2", "3")), DataSettings()).errors
    assert "row 4: unknown label '1 without a subclass'" in error


def test_a_spreadsheet_becomes_cases(write, tmp_path):
    text = (
        "Our study\nImage;Label;Site;Patient;Split;Age Group;Fold\n"
        "crops\\a.png;2a;NA;007;Val;old;3\n/data/b.png;1.0;Sa\u0303o  Paulo;7.0;NA;;4\n../c.png;1;São Paulo;8;TEST;;\n"
    )
    assert read(write(text)).cases.to_dict("list") == {
        "image": [str(tmp_path / "crops/a.png"), "/data/b.png", str(tmp_path.parent / "c.png")],
        "label": [1, 0, 0],
        "site": ["NA", "São Paulo", "São Paulo"],
        "patient": ["007", "7", "8"],
        "split": ["validation", "", "test"],
        "subclass": ["2A", "1", "1"],
        "age group": ["old", "", ""],
        "manifest_fold": ["3", "4", ""],
    }
    assert "Age group" in read(write(text), subgroups=["Age group"]).cases


@pytest.mark.parametrize("names", [("north.csv", "south.csv"), ("north/manifest.csv", "south/manifest.csv")])
def test_several_manifests_are_several_sites_each_with_its_own_scheme(write, names):
    first = write("image,label,patient,device\na,0,1,x\nb,1,2,y\n", names[0])
    second = write("image,label,patient\nc,1,4\nd,2B,3\n", names[1])
    cases = read(first, second).cases
    assert cases["site"].tolist() == ["north", "north", "south", "south"]
    assert (cases["label"].tolist(), cases["device"].tolist()) == ([0, 1, 0, 1], ["x", "y", "", ""])
    with pytest.raises(InputError, match="named twice"):
        read(first, first)


@pytest.mark.parametrize("names", [("train", "test"), ("opg_train", "opg_test"), ("train/cases", "val/cases")])
@pytest.mark.parametrize("fourth", ["site", "device"])
def test_manifests_that_are_named_after_splits_are_not_split_at_random_unasked(write, names, fourth):
    paths = [write(f"image,label,patient,{fourth}\n{n},0,{n},x\n", f"{name}.csv") for n, name in enumerate(names)]
    with pytest.raises(InputError, match="by its name a part of your own split"):
        read(*paths)
    assert len(read(*paths, columns={"split": ""}).cases) == 2


def test_a_manifest_that_is_all_for_testing_may_say_so_under_any_title(write):
    paths = [write(f"image,label,patient,set\nx{use},0,x{use},{use}\n", f"{len(use)}.csv") for use in ("train", "test")]
    with pytest.raises(InputError, match="add --column split=set"):
        read(*paths)
    assert read(*paths, columns={"split": "set"}).cases["split"].tolist() == ["train", "test"]


@pytest.mark.parametrize("values", [("test", ""), ("Training", "holdout"), ("development", "test")])
def test_a_column_in_which_one_of_a_few_values_names_a_split_is_refused(write, values):
    with pytest.raises(InputError, match="add --column split=usage"):
        read(write("image,label,patient,usage\na,0,1,{}\nb,1,2,{}\n".format(*values)))


@pytest.mark.parametrize("code", ["", "NA", "#NULL!", "-99", "?", "Anonymous", "(blank)", "k.A.", "Unknown patient"])
def test_an_unknown_patient_is_refused_unless_nobody_has_two_images(write, code):
    path = write(f"image,label,patient\na,0,1\nb,1,{code}\nc,0,{code}\n")
    with pytest.raises(InputError, match=r"rows 3, 4: no patient is named.* data.one_image_per_patient=true"):
        read(path)
    assert read(path, one_image_per_patient=True).cases["patient"].tolist() == ["1", "b", "c"]


@pytest.mark.parametrize("title", ["patient_id", "Patient.No", "subject", "Participant ID", "MRN"])
def test_a_patient_column_under_a_known_title_is_used_and_named(write, title):
    manifest = read(write(f"image,label,{title}\na,0,12.0\nb,1,12\nc,0,13\n"))
    assert manifest.cases["patient"].tolist() == ["12", "12", "13"]
    assert f"Column {title!r} is read as patient." in manifest.notes


def test_a_column_that_may_be_the_patients_is_offered(write):
    path = write("image,label,Study ID\na,0,1\nb,1,1\n")
    with pytest.raises(InputError, match="add --column 'patient=Study ID'"):
        read(path)
    assert read(path, columns={"patient": "Study ID"}).cases["patient"].tolist() == ["1", "1"]


def test_an_id_that_is_spelt_in_two_ways_is_one_patient(write):
    ids = ["P-017", "p17", "P 17", "1-11", "11-1", "007", "7"]
    manifest = read(write("image,label,patient\n" + "".join(f"{n},0,{each}\n" for n, each in enumerate(ids))))
    assert manifest.cases["patient"].tolist() == ["P 17"] * 3 + ["1-11", "11-1", "007", "007"]
    assert [(each.kind, each.count) for each in manifest.warnings] == [("patient ids that are spelt in two ways", 3)]


def test_dicom_names_the_patients_that_the_manifest_does_not(write):
    rows = "".join(f"{DICOMS}/IM000{n}.dcm,0,{'Ada' if n == 1 else ''}\n" for n in range(1, 6))
    path = write(f"image,label,patient\n{rows}")
    patients = read(path).cases["patient"]
    assert patients.factorize()[0].tolist() == [0, 0, 1, 1, 2] and patients[1] == "Ada"
    assert not patients.str.contains("PH0").any()
    assert read_images(path)[2].tolist() == patients.tolist()


def test_a_patient_id_that_two_devices_spell_differently_is_one_patient():
    patients = with_dicom_ids(pd.Series([""] * 5), pd.Series(["0042", "42", "P-7", "p7", "unknown"]))
    assert patients.factorize()[0].tolist() == [0, 0, 1, 1, 2] and patients[4] == ""


def test_one_patient_id_in_every_file_names_nobody(write):
    with pytest.raises(InputError, match="no patient is named"):
        read(write(f"image,label\n{DICOMS}/IM0001.dcm,0\n{DICOMS}/IM0002.dcm,1\n"))


@pytest.mark.parametrize(
    ("title", "role"),
    [
        *[(title, "site") for title in ("Clinic", "centre", "institution", "center.ID", "Klinikum", "scan_site")],
        *[(title, "split") for title in ("Set", "Verwendung")],
    ],
)
def test_a_column_whose_meaning_is_open_is_refused_until_the_user_says(write, title, role):
    values = ["north", "south"] if role == "site" else ["train", "test"]
    path = write(f"image,label,patient,{title}\na,0,1,{values[0]}\nb,1,2,{values[1]}\n")
    with pytest.raises(InputError, match=f"add --column {role}={title}. If no column does, add --column {role}=$"):
        read(path)
    assert read(path, columns={role: title}).cases[role].tolist() == values
    assert read(path, columns={role: ""}).cases[role].nunique() == 1


@pytest.mark.parametrize("row", ["{name},{label},", "crop{place}.png,{label},{name}"])
def test_roboflow_copies_are_one_patient(write, row):
    names = [*COPIES, "old/pano1.jpg", "other.jpg"]
    rows = [row.format(name=name, label=place % 2, place=place) for place, name in enumerate(names)]
    manifest = read(write("\n".join(["image,label,patient", *rows])), one_image_per_patient=True)
    assert manifest.cases["patient"].tolist() == [*["pano0"] * 3, *["pano1"] * 4, "other.jpg"]


def test_roboflow_copies_under_two_patients_are_refused(write):
    with pytest.raises(InputError, match="copies of one picture, such as 'pano0', but their patients differ"):
        read(write(f"image,label,patient\n{COPIES[0]},0,a\n{COPIES[1]},0,b\n"))
