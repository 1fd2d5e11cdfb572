import hashlib
import json
import re
import shlex
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score

from fedmolar.dental.phantoms.radiographs import write_radiographs
from fedmolar.dental.study_data import read_data
from fedmolar.settings.schema import PhantomSettings, Settings
from fedmolar_analysis.folders import holding
from image_forms import dicom, save_dicom
from support.commands import REPOSITORY
from support.raters import pictures, send_back

pytestmark = pytest.mark.usefixtures("undrawn")
CLASSES = ("1", "2A", "1", "3B", "2C", "1")
LEFT, RIGHT = [0.75, 0.5, 0.875, 0.75], [0.125, 0.5, 0.25, 0.75]  # Teeth 38 and 48.


def truth(name):
    return CLASSES[int(re.search(r"\d+", name)[0]) % len(CLASSES)]


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(autouse=True)
def clinic(tmp_path, monkeypatch):
    """40 crops of 20 patients, and four radiographs, in the working folder."""
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), []
    for folder in ("crops", "xrays/2024"):
        (tmp_path / folder).mkdir(parents=True)
    for case in range(40):
        rows.append({"image": f"crops/jensen{case}.png", "patient": f"hansen{case // 2}", "site": "ab"[case // 20]})
        Image.fromarray(rng.integers(0, 256, (40, 40), np.uint8)).save(rows[-1]["image"])
    pd.DataFrame(rows).to_csv("manifest.csv", index=False)
    for name in ("a.png", "b.png", "c.png", "2024/a.png"):
        Image.fromarray(rng.integers(0, 256, (128, 256), np.uint8)).save(f"xrays/{name}")


@pytest.fixture
def packs(cli, tmp_path):
    made = cli("label", "manifest.csv", "--raters", "A,B,C", "--calibration", 16, "--repeats", 25, "--out", "work")
    assert made.code == 0 and "40 crops of 20 patients. All raters share 16." in made.out
    return tmp_path / "work"


def answer_all(packs, **changes):
    """Each rater gives the truth, but for their own changes: answers by a case's name."""
    for rater in "ABC":
        own = changes.get(rater, {})
        back = packs.parent / "back" / f"{rater}.json"
        send_back(packs, rater, lambda _, name, own=own: own.get(name, truth(name)), back)


def shared(packs):
    return sorted(set.intersection(*(set(pictures(packs, rater).values()) for rater in "ABC")))


def test_a_pack_shows_the_right_pixels_and_nothing_that_names_them_or_marks_a_repeat(packs):
    for rater in "ABC":
        folder, shown = packs / "packs" / rater, pictures(packs, rater)
        assert len(shown) == 30 and Counter(Counter(shown.values()).values()) == {1: 18, 2: 6}
        for number, name in shown.items():
            np.testing.assert_array_equal(Image.open(folder / f"pictures/{number}.png"), Image.open(name))
        files = [path for path in folder.rglob("*") if path.is_file()]
        assert len({path.read_bytes() for path in files}) == len(files) == 31
        assert not any(re.search(rb"jensen|hansen|https?:", path.read_bytes() + bytes(path)) for path in files)


def test_agreeing_raters_give_a_manifest_that_trains(cli, packs):
    answer_all(packs)
    merged = cli("merge-labels", "work", "back", "--out", "merged")
    assert merged.code == 0 and "Not finished" not in merged.out and "with 40 of 40 crops" in merged.out
    cases = read_data([packs.parent / "merged/manifest.csv"], Settings()).cases
    assert cases["image"].map(lambda path: path.partition("crops/")[2]).tolist() == [
        f"jensen{n}.png" for n in range(40)
    ]
    assert cases["subclass"].tolist() == [CLASSES[n % 6] for n in range(40)]
    assert cases["label"].tolist() == [int(CLASSES[n % 6] != "1") for n in range(40)]
    assert cases[["patient", "site"]].equals(table("manifest.csv")[["patient", "site"]].astype(cases.dtypes["site"]))
    standard = json.loads((packs.parent / "merged/reference_standard.json").read_text())
    assert standard["decided_by"] == {"one rater": 24, "agreement": 16, "majority": 0, "settled": 0}
    assert standard["sha256"] == hashlib.sha256((packs.parent / "merged/manifest.csv").read_bytes()).hexdigest()


def test_kappas_between_and_within_raters_equal_scikit_learns(cli, packs):
    rng, firsts, seconds = np.random.default_rng(1), {}, {}
    for rater in "ABC":
        firsts[rater], seconds[rater] = {}, {}

        def noisy(_, name, first=firsts[rater], second=seconds[rater]):
            given = truth(name) if rng.random() < 0.6 else str(rng.choice(["1", "2B", "3A", "unreadable"]))
            (second if name in first else first)[name] = given
            return given

        send_back(packs, rater, noisy, packs.parent / f"back/{rater}.json")
    assert cli("merge-labels", "work", "back", "--out", "merged").code == 0

    def kappa(one, other):
        pairs = [(one[name], other[name]) for name in one.keys() & other.keys()]
        digits = [(int(first[0]), int(second[0])) for first, second in pairs if "unreadable" not in (first, second)]
        return cohen_kappa_score(*zip(*digits, strict=True), labels=[1, 2, 3], weights="quadratic")

    between, within = (pd.read_csv(f"merged/tables/{name}-raters.csv") for name in ("between", "within"))
    assert between["kappa"].tolist() == pytest.approx([kappa(firsts[a], firsts[b]) for a, b in ("AB", "AC", "BC")])
    assert within["kappa"].tolist() == pytest.approx([kappa(firsts[rater], seconds[rater]) for rater in "ABC"])
    (recorded,) = read_data([packs.parent / "merged/manifest.csv"], Settings()).standards
    assert [each.class_kappa.value for each in recorded.agreements] == pytest.approx([*between.kappa, *within.kappa])
    assert not recorded.edited and recorded.read - sum(recorded.left_out.values()) == len(table("merged/manifest.csv"))
    alone = table("merged/manifest.csv").query("labelled_by == 'A'")
    assert len(alone) and alone["subclass"].tolist() == [firsts["A"][image[3:]] for image in alone["image"]]


def test_disagreements_are_left_out_until_a_blind_pack_settles_them(cli, packs):
    clear = [name for name in shared(packs) if truth(name) == "1"]
    split, spoilt, subtle = clear[0], clear[1], next(name for name in shared(packs) if truth(name) != "1")
    answer_all(packs, A={split: "2A", subtle: "3C"}, B={spoilt: "unreadable"})
    first = cli("merge-labels", "work", "back", "--out", "first")
    assert "Raters disagree on 2 crops" in first.out and "with 38 of 40 crops" in first.out
    listed = table("first/disagreements.csv").set_index("image")
    assert listed["outcome"].to_dict() == {split: "disputed", spoilt: "disputed", subtle: "same label, other class"}
    assert listed.at[split, "answers"] == "A: 2A; B: 1; C: 1"
    assert sorted(pictures(packs, "settle.1").values()) == sorted([split, spoilt])

    assert "with 40 of 40" in cli("merge-labels", "work", "back", "--majority", "--out", "vote").out
    assert table("vote/manifest.csv").set_index("image").loc[f"../{split}", ["label", "labelled_by"]].tolist() == [
        "no-overlap",
        "B; C",
    ]
    assert "Raters disagree on 2" in cli("merge-labels", "work", "back", "--out", "again").out
    assert not (packs / "packs/settle.2").exists()

    send_back(packs, "settle.1", lambda _, name: "2B" if name == split else "unreadable", packs.parent / "back/S.json")
    last = cli("merge-labels", "work", "back", "--settler", "D", "--out", "last")
    assert "Not finished" not in last.out and "1 by a further reading" in last.out
    row = table("last/manifest.csv").set_index("image").loc[f"../{split}"]
    assert row[["label", "subclass", "labelled_by", "decided_by"]].tolist() == ["overlap", "2B", "D", "settled"]
    assert table("last/left-out.csv").to_numpy().tolist() == [[spoilt, "unreadable"]]
    assert table("last/tables/between-raters.csv").equals(table("first/tables/between-raters.csv"))


def test_a_settlers_name_can_be_corrected_and_an_earlier_settler_keeps_theirs(cli, packs):
    first, second = [name for name in shared(packs) if truth(name) == "1"][:2]

    def settlers(out, name):
        assert cli("merge-labels", "work", "back", "--settler", name, "--out", out).code == 0
        return table(f"{out}/manifest.csv").query("decided_by == 'settled'").set_index("image")["labelled_by"].to_dict()

    answer_all(packs, A={first: "2A"})
    settlers("one", "Dx")
    send_back(packs, "settle.1", lambda *_: "1", packs.parent / "back/1.json")
    assert settlers("two", "D") == {f"../{first}": "D"}
    assert "Dx" not in (packs / "packs/settle.1/open-me.html").read_text()
    answer_all(packs, A={first: "2A", second: "2A"})
    settlers("three", "E")
    send_back(packs, "settle.2", lambda *_: "1", packs.parent / "back/2.json")
    assert settlers("four", "E") == {f"../{first}": "D", f"../{second}": "E"}


def test_the_report_lists_disputes_without_file_names_and_gives_the_cases_behind_kappa(cli, packs):
    split, spoilt = [name for name in shared(packs) if truth(name) == "1"][:2]
    answer_all(packs, A={split: "2A"}, B={spoilt: "unreadable"})
    merged, page = cli("merge-labels", "work", "back", "--out", "merged"), packs.parent / "merged/report.html"
    assert "(n = 15 to 16 crops for each pair of raters)" in merged.out
    assert "n = 15 to 16 crops" in page.read_text() and "A: 2A; B: 1; C: 1" in page.read_text()
    assert "jensen" not in page.read_text()
    listed = table("merged/disagreements.csv")
    rows = table("merged/tables/disputes.csv").set_index("answers")["row_in_file"].astype(int)
    assert {answers: listed["image"][row - 2] for answers, row in rows.items()} == {
        "A: 2A; B: 1; C: 1": split,
        "A: 1; B: unreadable; C: 1": spoilt,
    }


def test_a_merge_waits_its_turn_and_marks_no_folder_without_a_key(cli, packs):
    answer_all(packs)
    with holding(packs, "labelling", reopen=True):
        assert "Another fedmolar command" in cli("merge-labels", "work", "back", "--out", "merged").err
    assert cli("merge-labels", "xrays", "back", "--out", "merged").code == 2
    assert not [*packs.parent.glob("xrays/.*"), *packs.parent.glob("merged")]
    assert (packs / "private").stat().st_mode & 0o077 == 0


def test_missing_work_is_reported_and_a_later_file_counts(cli, packs):
    back, shown = packs.parent / "back", pictures(packs, "A")
    send_back(packs, "A", lambda number, _: "1" if number <= 3 else None, back / "z.json")
    later = "2026-01-01T11:30:00-02:00"
    send_back(packs, "A", lambda number, _: "2A" if number in (3, 5) else None, back / "a.json", saved=later)
    merged = cli("merge-labels", "work", "back", "--out", "merged")
    assert merged.code == 0 and "a.json is A's later file, and changes 1 of" in merged.out
    for text in (merged.out, (packs.parent / "merged/report.html").read_text()):
        assert "A has not answered 26 of 30 pictures, the first being number 4" in text
        assert "There is no file from B" in text and "There is no file from C" in text
    got = table("merged/manifest.csv").set_index("image")["subclass"].to_dict()
    assert got == {f"../{shown[number]}": label for number, label in {1: "1", 2: "1", 3: "2A", 5: "2A"}.items()}
    assert table("merged/left-out.csv")["reason"].tolist() == ["unanswered"] * 36


def test_a_file_from_another_pack_or_a_damaged_one_is_refused(cli, packs):
    cli("label", "manifest.csv", "--raters", "A,B,C", "--calibration", 16, "--repeats", 25, "--out", "twin")
    home = packs.parent
    whole = send_back(packs, "A", lambda *_: "1", home / "whole.json")
    (home / "cut.json").write_text(whole.read_text()[:-20])
    send_back(home / "twin", "A", lambda *_: "1", home / "twin.json")
    send_back(packs, "A", lambda *_: "4", home / "class.json")
    send_back(packs, "A", lambda *_: {"38": LEFT}, home / "box.json")
    causes = {"twin.json": "another pack", "cut.json": "not a whole file", "manifest.csv": "not a whole file"}
    causes |= {"class.json": "cannot have given", "box.json": "cannot have given", "crops": "holds no .json"}
    for name, cause in (causes | {"none.json": "No such file"}).items():
        refused = cli("merge-labels", "work", "whole.json", name, "--out", "merged")
        assert refused.code == 2 and name in refused.err and cause in refused.err
    assert "has no private/key.json" in cli("merge-labels", "work/packs/A", "whole.json", "--out", "merged").err
    shutil.copy("crops/jensen1.png", "crops/jensen0.png")
    assert "jensen0.png has changed" in cli("merge-labels", "work", "whole.json", "--out", "merged").err
    assert not (home / "merged").exists()


def test_two_classes_of_ones_own(cli, tmp_path):
    classes = ("sound", "=caries <b>")
    assert cli("label", "manifest.csv", "--raters", "Dr. Å/B", "--classes", *classes, "--out", "work").code == 0
    (folder,) = (tmp_path / "work/packs").iterdir()
    send_back(tmp_path / "work", folder.name, lambda _, name: classes[truth(name) != "1"], tmp_path / "back.json")
    assert "data.classes=" in cli("merge-labels", "work", "back.json", "--out", "merged").out
    cases = read_data([tmp_path / "merged/manifest.csv"], Settings(data={"classes": classes})).cases
    assert cases["label"].tolist() == [int(CLASSES[n % 6] != "1") for n in range(40)]


def test_drawn_boxes_become_a_table_that_crop_reads(cli, tmp_path):
    assert cli("label", "xrays", "--boxes", "--raters", "A,B", "--out", "work").code == 0
    wider = [0.75, 0.5, 0.875 + 4 / 256, 0.75]
    drawn = {
        "A": {"a.png": {"38": LEFT, "48": RIGHT}, "b.png": {}, "c.png": {"38": LEFT}, "2024/a.png": {"48": RIGHT}},
        "B": {"a.png": {"38": wider, "48": RIGHT}, "b.png": {}, "c.png": {}, "2024/a.png": {"48": RIGHT}},
    }
    for rater, own in drawn.items():
        send_back(tmp_path / "work", rater, lambda _, name, own=own: own[name], tmp_path / f"back/{rater}.json")
    merged = cli("merge-labels", "work", "back", "--out", "merged")
    assert "Raters disagree on 1 radiograph" in merged.out
    assert table("merged/boxes.csv").iloc[:, :6].to_numpy().tolist() == [
        ["2024/a.png", "48", "32", "64", "64", "96"],
        ["a.png", "38", "192", "64", "226", "96"],
        ["a.png", "48", "32", "64", "64", "96"],
        ["b.png", "", "", "", "", ""],
    ]
    assert pd.read_csv("merged/tables/between-raters.csv")["mean_iou"].item() == pytest.approx((2 + 32 / 36) / 3)
    assert cli("crop", "xrays", "--boxes", "merged/boxes.csv", "--out", "cut").code == 0
    assert len(table("cut/manifest.csv")) == 3
    placed = cli("label", "cut", "--radiographs", "xrays", "--raters", "A", "--out", "placed")
    assert placed.code == 0 and "shown alone" not in placed.out

    assert cli("label", "xrays", "--correct", "merged/boxes.csv", "--raters", "A", "--out", "again").code == 0
    start = json.loads(re.search(r"const pack = (.*);", (tmp_path / "again/packs/A/open-me.html").read_text())[1])[
        "start"
    ]
    names = pictures(tmp_path / "again", "A")
    assert {names[int(number)]: boxes["48"] for number, boxes in start.items()} == {"a.png": RIGHT, "2024/a.png": RIGHT}


def test_the_advice_after_correcting_boxes_leaves_the_source_table_alone(cli, tmp_path):
    source = "image,tooth,x0,y0,x1,y1\nb.png,48,30,60,60,90\nc.png,48,30,60,60,90\n"
    (tmp_path / "xrays/boxes.csv").write_text(source)
    assert cli("label", "xrays", "--correct", "xrays/boxes.csv", "--raters", "A", "--out", "work").code == 0
    send_back(tmp_path / "work", "A", lambda _, name: {"38": LEFT} if name == "b.png" else None, tmp_path / "back.json")
    advice = cli("merge-labels", "work", "back.json", "--out", "merged").out
    assert cli(*shlex.split(re.search("Next: fedmolar (.*)", advice)[1])).code == 0
    assert table("DIR/manifest.csv")[["radiograph", "tooth"]].to_numpy().tolist() == [["b", "38"]]
    assert (tmp_path / "xrays/boxes.csv").read_text() == source and "copy" not in advice.lower()


@pytest.mark.parametrize("name", ["bordered", "dicom-orientation"])
def test_borders_and_mirroring_change_no_picture_and_boxes_return_to_the_files_own_pixels(cli, tmp_path, name):
    folder = REPOSITORY / "tests/fixtures/inputs" / name / "radiographs"
    assert cli("label", folder, "--correct", folder / "boxes.csv", "--raters", "A", "--out", "work").code == 0
    shown = [np.asarray(Image.open(path)) for path in tmp_path.glob("work/packs/A/pictures/*")]
    start = json.loads(re.search(r"const pack = (.*);", (tmp_path / "work/packs/A/open-me.html").read_text())[1])[
        "start"
    ]
    assert len(shown) > 1 and all(np.array_equal(each, shown[0]) for each in shown)
    assert all(boxes == start["1"] for boxes in start.values())
    send_back(tmp_path / "work", "A", lambda number, _: start[str(number)], tmp_path / "back.json")
    assert cli("merge-labels", "work", "back.json", "--out", "merged").code == 0
    given, merged = (
        table(path / "boxes.csv")[["image", "x0", "y0", "x1", "y1"]] for path in (folder, tmp_path / "merged")
    )
    assert sorted(merged.to_numpy().tolist()) == sorted(given.to_numpy().tolist())


def test_images_marked_as_showing_names_are_in_no_pack_unless_asked_for(cli, tmp_path):
    pixels = np.asarray(Image.open("xrays/a.png"))
    for mark in ("YES", "NO"):
        save_dicom(tmp_path / f"xrays/{mark}.dcm", dicom(pixels, BurnedInAnnotation=mark))
    assert "--keep-burned-in" in cli("label", "xrays", "--boxes", "--raters", "A", "--out", "work").out
    assert {name for name in pictures(tmp_path / "work", "A").values() if "dcm" in name} == {"NO.dcm"}
    assert table("work/skipped.csv")["file"].tolist() == ["xrays/YES.dcm"]
    cli("label", "xrays", "--boxes", "--raters", "A", "--keep-burned-in", "--out", "kept")
    assert "YES.dcm" in pictures(tmp_path / "kept", "A").values()

    for name in ("yes", "no"):
        Image.fromarray(pixels[40:80, 40:80]).save(f"crops/{name}.png")
    (tmp_path / "some.csv").write_text("image,radiograph\ncrops/yes.png,YES\ncrops/no.png,NO\nxrays/YES.dcm,a\n")
    cli("label", "some.csv", "--radiographs", "xrays", "--raters", "A", "--repeats", 0, "--out", "placed")
    beside = {
        name: Image.open(f"placed/packs/A/pictures/{number}-whole.jpg").size == pixels.shape[::-1]
        for number, name in pictures(tmp_path / "placed", "A").items()
    }
    assert beside == {"crops/yes.png": False, "crops/no.png": True}


def test_a_crop_is_shown_as_it_faces_beside_its_own_radiograph_only(cli, tmp_path):
    write_radiographs(tmp_path / "clinic", PhantomSettings(sites=2, scale=0.01))
    assert cli("crop", "clinic", "--format", "labelme", "--out", "cut").code == 0
    molars = table("cut/manifest.csv").set_index("image")
    first, second = (tmp_path / f"clinic/images/{name}.jpg" for name in molars["radiograph"].unique()[:2])
    shutil.copy(second, first)
    made = cli("label", "cut", "--radiographs", "clinic", "--raters", "A", "--repeats", 0, "--out", "work")
    assert "no usable radiograph of its name holds this crop" in made.out and "names burnt into them" in made.out
    for number, name in pictures(tmp_path / "work", "A").items():
        whole = np.asarray(Image.open(f"work/packs/A/pictures/{number}-whole.jpg").convert("RGB"), int)
        outlined = np.flatnonzero((whole[..., 0] - whole[..., 2] > 100).any(axis=0))
        if molars.at[name, "radiograph"] == first.stem:
            assert not outlined.size
            continue
        crop, is_48 = np.asarray(Image.open(f"cut/{name}")), molars.at[name, "tooth"] == "48"
        assert (outlined.mean() < 512) == is_48 and np.ptp(outlined) == pytest.approx(crop.shape[1], abs=3)
        shown = np.asarray(Image.open(f"work/packs/A/pictures/{number}.png"))
        assert np.corrcoef(shown.ravel(), (crop[:, ::-1] if is_48 else crop).ravel())[0, 1] > 0.999


def test_crop_leads_to_label_and_to_the_crops_that_still_lack_one(cli, tmp_path):
    write_radiographs(tmp_path / "my clinic", PhantomSettings(sites=2, scale=0.01))
    advice = cli("crop", "my clinic", "--format", "labelme", "--out", "bare").out.partition("label them: fedmolar ")[2]
    assert "All raters share" in cli(*shlex.split(advice)).out

    table("my clinic/labels.csv")[:1].assign(label="overlap").to_csv("some.csv", index=False)
    cli("crop", "my clinic", "--format", "labelme", "--labels", "some.csv", "--out", "cut")
    assert "name cut/unlabelled.csv instead" in cli("label", "cut", "--raters", "A", "--out", "one").out
    assert cli("label", "cut/unlabelled.csv", "--raters", "A", "--out", "rest").code == 0
    assert set(pictures(tmp_path / "rest", "A").values()) == set(table("bare/manifest.csv")["image"]) - set(
        table("cut/manifest.csv")["image"]
    )


def test_an_unreadable_crop_is_listed_and_shifts_no_other(cli, tmp_path):
    (tmp_path / "crops/jensen3.png").write_text("not a picture")
    made = cli("label", "manifest.csv", "--raters", "A", "--out", "work")
    assert "39 crops" in made.out and "jensen3.png" in table("work/skipped.csv")["file"].item()
    for number, name in pictures(tmp_path / "work", "A").items():
        np.testing.assert_array_equal(Image.open(f"work/packs/A/pictures/{number}.png"), Image.open(name))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("manifest.csv --raters A,a", "must name each"),
        ("manifest.csv --raters A,", "must name each"),
        ("manifest.csv --raters A --classes yes Yes", "classes must differ"),
        ("manifest.csv --raters A --classes 'no caries' no-caries", "classes must differ"),
        ("manifest.csv --raters A --classes fine unreadable", "cannot name unreadable"),
        ("manifest.csv --raters A --radiographs xrays", "no column named radiograph"),
        ("manifest.csv --raters A --boxes", "is not a folder"),
        ("xrays --raters A", "add --boxes"),
        ("xrays --raters A --boxes --classes a b", "do not go with --boxes"),
        ("xrays --raters A,B,C,D,E --boxes --calibration 0", "4 patients cannot be dealt to 5 raters"),
        ("xrays --raters A --correct manifest.csv", "x0"),
        (". --raters A --boxes", "would take its pictures for radiographs"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_folder_free(cli, tmp_path, arguments, cause):
    refused = cli("label", *shlex.split(arguments), "--out", "work")
    assert refused.code == 2 and cause in refused.err
    assert not list(tmp_path.glob("work/[!.]*"))


def test_packs_are_never_written_over(cli, packs):
    key = (packs / "private/key.json").read_bytes()
    assert cli("label", "manifest.csv", "--raters", "A", "--out", "work").code == 2
    assert (packs / "private/key.json").read_bytes() == key


def test_a_merged_manifest_finds_every_view_of_its_crops(cli, tmp_path):
    write_radiographs(tmp_path / "clinic", PhantomSettings(sites=1, scale=0.01))
    cli("crop", "clinic", "--format", "labelme", "--out", "cut")
    cli("label", "cut", "--raters", "A", "--out", "work")
    send_back(tmp_path / "work", "A", lambda *_: "2A", tmp_path / "back.json")
    cli("merge-labels", "work", "back.json", "--out", "deep/merged")
    for column in ("image", "image_roots"):
        assert table("deep/merged/manifest.csv")[column].equals("../../cut/" + table("cut/manifest.csv")[column])
