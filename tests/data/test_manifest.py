import subprocess
import sys

import pytest

from fedmolar.data.manifest import parse_manifests, read_manifest
from fedmolar.errors import InputError
from fedmolar.settings.loading import load_settings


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
