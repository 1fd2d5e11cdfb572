import base64
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedmolar.cli.preparing import Format
from fedmolar.data.images.reading import read_image
from fedmolar.data.manifest import read_manifests
from fedmolar.dental.classes import OVERLAP, task_of
from fedmolar.dental.formats import FORMATS
from fedmolar.settings.schema import DataSettings, Settings
from image_forms import FORMS, dicom, picture, save_dicom

INPUTS = Path(__file__).parents[1] / "fixtures/inputs"
RADIOGRAPH = picture(0, 512, 1024)
LEFT, RIGHT, OTHER = (760, 300, 820, 380), (200, 310, 270, 370), (400, 100, 450, 160)  # 38, 48 and a decoy.
EXPECTED = {38: RADIOGRAPH[290:450, 750:890], 48: RADIOGRAPH[300:440, 130:280][:, ::-1]}


def corners(box):
    return [list(box[:2]), list(box[2:])]


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def labelme(*shapes, **fields):
    shapes = shapes or [("38 - 3rd Molar", LEFT), ("48", RIGHT), ("17", OTHER), ("32", OTHER), ("91", OTHER)]
    return {"shapes": [{"label": label, "points": corners(box)} for label, box in shapes], **fields}


def coco(name="7.png", first=LEFT):
    marks = [
        {"image_id": 5, "category_id": 1, "bbox": xywh(first)},
        {"image_id": 5, "category_id": 2, "segmentation": [[200, 310, 270, 330, 230, 370]]},
        {"image_id": 5, "category_id": 38, "bbox": xywh(OTHER)},
    ]
    categories = [{"id": 1, "name": "38"}, {"id": 2, "name": 48}, {"id": 38, "name": "17"}]
    return {"images": [{"id": 5, "file_name": name}], "annotations": marks, "categories": categories}


DENTEX = {
    "images": [{"id": 1, "file_name": "7.png", "width": 1024, "height": 512}],
    "annotations": [
        {"image_id": 1, "category_id_1": quadrant, "category_id_2": place, "bbox": xywh(box)}
        for quadrant, place, box in [(2, 7, LEFT), (3, 7, RIGHT), (1, 7, OTHER)]
    ],
    "categories_1": [{"id": n, "name": n + 1} for n in range(4)],
    "categories_2": [{"id": n, "name": str(n + 1)} for n in range(8)],
}
SUPERVISELY = {
    "objects": [
        {"classTitle": title, "points": {"exterior": corners(box)}}
        for title, box in [("17", LEFT), ("32", RIGHT), ("13(polygon)", OTHER)]
    ]
}
TUFTS_OBJECTS = [
    {"title": title, "bounding box": [box[1], box[0], box[3], box[2]]}
    for title, box in [("17", LEFT), ("32", RIGHT), ("17", (990, 10, 991, 11)), ("K", OTHER)]
]
LAYOUTS = {
    "labelme": {"images1/7.png": RADIOGRAPH, "labels/7.json": labelme(imagePath="..\\old name.jpg")},
    "dentex": {"xrays/7.png": RADIOGRAPH, "train_quadrant_enumeration.json": DENTEX},
    "supervisely": {"ds/img/7.png": RADIOGRAPH, "ds/ann/7.png.json": SUPERVISELY, "meta.json": {"classes": []}},
    "tufts": {
        "Radiographs/7.PNG": RADIOGRAPH,
        "Segmentation/teeth_mask/7.png": 255 - RADIOGRAPH,
        "Segmentation/maxillomandibular/7.png": 255 - RADIOGRAPH,
        "Segmentation/teeth_bbox.json": [{"External ID": "7.png", "Label": {"objects": TUFTS_OBJECTS}}],
    },
    "coco": {"images/7.png": RADIOGRAPH, "annotations/teeth_fdi_labels.json": coco()},
    "yolo": {
        "images/7.png": RADIOGRAPH,
        "labels/7.txt": "1 0.771484 0.664063 0.058594 0.15625\n0 0.195313 0.605469 0.263672 0.65 0.22 0.722656\n",
        "data.yaml": "names: [48, 38]",
    },
    "boxes": {
        "7.png": RADIOGRAPH,
        "8.png": RADIOGRAPH,
        "boxes.csv": "image,tooth,x0,y0,x1,y1\n7.png,38,760,300,820,380\n8.png\n7.png,48,200,310,270,370\n",
    },
}


@pytest.fixture
def crop(cli, tmp_path):
    def run(files, *options, annotation_format="labelme", labels=None):
        for name, content in files.items():
            path = tmp_path / "in" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, np.ndarray):
                Image.fromarray(content).save(path, compress_level=0)
            else:
                path.write_text(content if isinstance(content, str) else json.dumps(content))
        if labels:
            (tmp_path / "labels.csv").write_text(labels)
            options += ("--labels", tmp_path / "labels.csv")
        return cli("crop", tmp_path / "in", "--format", annotation_format, "--out", tmp_path / "out", *options)

    return run


@pytest.fixture
def written(tmp_path):
    def read(name):
        path = tmp_path / "out" / name
        return pd.read_csv(path, dtype=str, na_filter=False) if path.suffix == ".csv" else read_image(path)

    return read


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_format_gives_the_authors_crops(crop, written, name):
    outcome = crop(LAYOUTS[name], annotation_format=name)
    assert outcome.code == 0
    assert "Fill in the label column" in outcome.out
    manifest = written("manifest.csv")
    assert manifest.iloc[:, :6].to_numpy().tolist() == [
        [f"crops/7_{tooth}.png", "", "7", tooth, "7", "authors"] for tooth in ("38", "48")
    ]
    roi = manifest[["roi_left", "roi_top", "roi_right", "roi_bottom"]].to_numpy(float)
    np.testing.assert_allclose(roi * [[140, 160] * 2, [150, 140] * 2], [[10, 10, 70, 90], [10, 10, 80, 70]], atol=0.01)
    for tooth, expected in EXPECTED.items():
        np.testing.assert_array_equal(written(f"crops/7_{tooth}.png"), expected)
    assert written("contact-sheet.png").std() > 0


def test_the_papers_recipe_is_centred_and_not_mirrored(crop, written):
    crop(LAYOUTS["labelme"], "--recipe", "paper")
    np.testing.assert_array_equal(written("crops/7_48.png"), RADIOGRAPH[270:410, 165:305])
    assert set(written("manifest.csv")["crop_recipe"]) == {"paper"}


def test_the_authors_margins_grow_with_the_radiograph_and_stop_at_its_edge(crop, written):
    large = picture(0, 1536, 2048)
    crop({"7.png": large, "7.json": labelme(("38", (1500, 900, 1600, 1000)), ("48", (50, 1400, 150, 1500)))})
    np.testing.assert_array_equal(written("crops/7_38.png"), large[870:1210, 1480:1740])
    np.testing.assert_array_equal(written("crops/7_48.png"), large[1370:, :170][:, ::-1])


def test_dicom_keeps_its_depth_and_none_of_its_header(crop, written, tmp_path):
    (tmp_path / "in").mkdir()
    FORMS["monochrome1.dcm"](tmp_path / "in/1.2.3", RADIOGRAPH)
    outcome = crop({"1.2.3.json": labelme()})
    cut = written(written("manifest.csv")["image"][0])
    assert cut.max() == 65535
    assert np.corrcoef(cut.ravel(), EXPECTED[38].ravel())[0, 1] > 0.9999
    assert "MARKER" not in outcome.text
    assert not any(b"MARKER" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


def test_everything_skipped_has_its_reason(crop, written):
    annotations = {
        "pieces": labelme(("38", (760, 300, 820, 340)), ("38", (770, 345, 810, 380)), ("38", RIGHT)),
        "mirrored": labelme(("38", RIGHT)),
        "none": labelme(("37", LEFT)),
        "tiny": labelme(("38", (800, 300, 801, 301))),
        "outside": labelme(("38", (2000, 300, 2100, 400))),
        "twice": labelme(("38", LEFT), ("38", (600, 50, 650, 100))),
        "pointless": {"shapes": [{"label": "38", "points": []}]},
        "resized": labelme(imageWidth=2048, imageHeight=1024),
    }
    files = {f"{name}.json": content for name, content in annotations.items()}
    files |= {f"{name}.png": RADIOGRAPH for name in [*annotations, "alone", "S\udcf8ren"]}
    files |= {"lost.json": labelme(imagePath="pieces.png"), "cut.json": "{", "bad.json": labelme(), "bad.png": "text"}
    outcome = crop(files)
    reasons = {file.rsplit("/", 1)[1]: reason for file, reason, *_ in written("skipped.csv").to_numpy()}
    assert reasons == {
        "S?ren.png": "the file's name is not UTF-8",
        "alone.png": "no annotation names this image",
        "bad.png": "unreadable image",
        "cut.json": "unreadable annotation file",
        "lost.json": "the annotated image was not found",
        "mirrored.png": "on the wrong side for its number: margin and mirroring follow its place",
        "none.png": "no lower third molar is marked",
        "outside.png": "the tooth's box lies outside the image",
        "pieces.png": "also marked on the other side, and that mark is left out",
        "pointless.png": "the tooth has no box or outline",
        "resized.png": "the annotation is for an image of another size",
        "tiny.png": "the tooth's box is under 5 pixels",
        "twice.png": "the tooth is marked in two places",
    }
    assert all(reason in outcome.out for reason in reasons.values())
    np.testing.assert_array_equal(written("crops/pieces_38.png"), EXPECTED[38])


@pytest.mark.parametrize(
    ("image", "annotation"),
    [
        ("{}/images/7.png", "{}/teeth.json"),
        ("images/{}/7.png", "annotations/{}.json"),
        ("images/{}/7.png", "annotations/instances_{}.json"),
    ],
)
def test_subsets_that_reuse_names_stay_apart(crop, written, image, annotation):
    files = {image.format("a"): RADIOGRAPH, image.format("b"): 255 - RADIOGRAPH}
    files |= {annotation.format(subset): coco() for subset in "ab"} | {annotation.format("c"): coco(first=OTHER)}
    refused = crop(files, annotation_format="coco", labels="radiograph,tooth,label\n7,38,0\n")
    assert refused.code == 2
    assert "row 2: 7 could be" in refused.err

    crop(files, annotation_format="coco", labels="radiograph,tooth,label\na/7.png,38,0\nb\\7,38,1\n")
    manifest = written("manifest.csv")
    assert (manifest["label"].tolist(), manifest["patient"].nunique()) == (["0", "1"], 2)
    np.testing.assert_array_equal(written(manifest["image"][0]), EXPECTED[38])
    np.testing.assert_array_equal(written(manifest["image"][1]), 255 - EXPECTED[38])


def test_labels_join_by_radiograph_and_tooth(crop, written, tmp_path):
    files = {f"{name}.png": RADIOGRAPH for name in ("007", "b")} | {"007.json": labelme()}
    labels = (
        "Labels\nFile;Tooth;Label;Patient;Site\n7;48.0;2a;P1;=1+1\nB.JPG;38;1;;NA\nb;48;1;;NA\nz;38;1;;NA\nb;17;1;;NA"
    )
    assert crop(files | {"b.json": labelme(("38", LEFT))}, labels=labels).code == 0
    manifest = read_manifests([tmp_path / "out/manifest.csv"], OVERLAP, Settings().data)
    assert manifest.cases[["radiograph", "tooth", "label", "subclass", "patient", "site"]].to_numpy().tolist() == [
        ["007", "48", 1, "2A", "P1", "=1+1"],
        ["b", "38", 0, "1", "b", "NA"],
    ]
    assert set(manifest.cases["crop_recipe"]) == {"authors"}
    assert written("unlabelled.csv")[["image", "patient", "site"]].to_numpy().tolist() == [
        ["crops/007_38.png", "P1", "'=1+1"]
    ]
    assert written("skipped.csv")["detail"].tolist() == ["row 6: z", "row 7: tooth '17'", "row 5: b"]


def test_labels_may_use_the_formats_own_numbering(crop, written):
    labels = "radiograph,tooth,label\n7,17,erupted\n7,32,impacted\n"
    crop(LAYOUTS["tufts"], "--classes", "erupted", "impacted", annotation_format="tufts", labels=labels)
    assert written("manifest.csv")[["tooth", "label"]].to_numpy().tolist() == [["38", "0"], ["48", "1"]]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("radiograph,tooth,label\n7,38,0\n7.png,38,1\n", "rows 2, 3: tooth 38 of 7 is given twice"),
        ("radiograph,tooth,label\n7,38,1\n", "ambiguous"),
        ("radiograph,tooth,label,patient\n7,38,0,a\n7,48,0,b\n", "belongs to both a and b"),
        ("name,tooth,label\n7,38,0\n", "no column named radiograph"),
    ],
)
def test_bad_labels_are_refused_before_anything_is_written(crop, tmp_path, labels, cause):
    outcome = crop(LAYOUTS["labelme"], labels=labels)
    assert (outcome.code, (tmp_path / "out").exists()) == (2, False)
    assert cause in outcome.err


def test_a_wrong_format_or_numbering_gets_the_right_one_named(crop, written):
    files = {"7.png": RADIOGRAPH, "7.json": labelme(("17", LEFT))}
    assert "fit --format labelme" in crop(files, annotation_format="coco").err
    assert "add --numbering universal" in crop(files).err
    assert crop(files, "--numbering", "universal").code == 0
    np.testing.assert_array_equal(written("crops/7_38.png"), EXPECTED[38])
    assert "already holds other files" in crop(files, "--numbering", "universal").err


@pytest.fixture
def crop_export(cli, tmp_path):
    def run(name, annotation_format, *options):
        outcome = cli(
            "crop", INPUTS / name / "data", "--format", annotation_format, "--out", tmp_path / "out", *options
        )
        assert outcome.code == 0, outcome.text
        return outcome

    return run


def test_roboflow_copies_are_one_patient(crop_export, written):
    outcome = crop_export("roboflow-copies", "coco")
    assert written("manifest.csv")["patient"].tolist() == ["pano0"] * 3 + ["pano1"] * 3
    assert "3 copies of pano0" in outcome.out


def test_roboflow_copies_share_patient_and_label_across_split_folders(crop, written):
    copies = {"train": f"scan-7-_png.rf.{'a' * 32}.png", "valid": f"scan-7-_png.rf.{'b' * 32}.png"}
    copies["test"] = f"8_jpg.rf.{'c' * 32}.png"
    files = {f"{split}/{name}": RADIOGRAPH for split, name in copies.items()}
    files |= {f"{split}/_annotations.coco.json": coco(name) for split, name in copies.items()}
    files["README.roboflow.txt"] = "* 50% probability of vertical flip"
    labels = "image,tooth,label,patient\nscan (7).png,38,1,P\n8.jpg,38,0,\n"
    assert "some copies are not upright" in crop(files, annotation_format="coco", labels=labels).out
    assert written("manifest.csv")[["label", "patient"]].to_numpy().tolist() == [["0", "8"], ["1", "P"], ["1", "P"]]
    assert written("unlabelled.csv")["patient"].tolist() == ["8", "P", "P"]


def test_margin_and_mirroring_follow_the_tooth_when_sides_are_swapped(crop_export, written):
    outcome = crop_export("sides-swapped", "labelme")
    image = read_image(INPUTS / "sides-swapped/data/a.png")
    np.testing.assert_array_equal(written("crops/a_48.png"), image[135:215, 395:465])
    np.testing.assert_array_equal(written("crops/a_38.png"), image[135:215, 45:115][:, ::-1])
    assert "2  on the wrong side for its number: margin and mirroring follow" in outcome.out


def test_a_box_that_cvat_rotated_holds_the_whole_tooth(crop_export, written):
    crop_export("cvat-rotated-box", "coco")
    image = read_image(INPUTS / "cvat-rotated-box/data/a.png")
    assert written("crops/a_38.png").shape == (70, 120)
    np.testing.assert_array_equal(written("crops/a_38.png"), image[140:210, 370:490])


@pytest.mark.parametrize(("name", "annotation_format"), [("labelme-embedded-image", "labelme"), ("yolo", "yolo")])
def test_an_export_gives_its_one_crop(crop_export, written, name, annotation_format):
    crop_export(name, annotation_format)
    image = read_image(INPUTS / "yolo/data/images/a.png")
    assert written("manifest.csv")[["image", "patient"]].to_numpy().tolist() == [["crops/a_38.png", "a"]]
    np.testing.assert_array_equal(written("crops/a_38.png"), image[135:215, 395:465])


def test_an_embedded_image_is_used_only_for_want_of_a_file(crop, written):
    Image.fromarray(255 - RADIOGRAPH).save(png := io.BytesIO(), "PNG", compress_level=0)
    annotation = labelme(("38", LEFT), imagePath="7.png", imageData=base64.b64encode(png.getvalue()).decode())
    files = {"7.png": RADIOGRAPH, "7.json": annotation, "8.json": annotation, "9.json": labelme(imageData="x")}
    crop(files, labels="image,tooth,label\n7,38,0\n8.png,38,1\n")
    np.testing.assert_array_equal(written("crops/7_38.png"), EXPECTED[38])
    np.testing.assert_array_equal(written("crops/8_38.png"), 255 - EXPECTED[38])
    assert written("manifest.csv")["label"].tolist() == ["0", "1"]
    assert written("skipped.csv")["detail"].tolist() == ["its imageData is not whole base64 text"]


def test_labels_find_images_that_label_studio_renamed(crop_export, written):
    crop_export("labelstudio-prefix-labels", "coco", "--labels", INPUTS / "labelstudio-prefix-labels/labels.csv")
    assert written("manifest.csv")[["radiograph", "label"]].to_numpy().tolist() == [["1a2b3c4d-a", "1"]]


def test_a_label_that_fits_two_uploads_is_refused(crop):
    files = {f"{prefix}-7.png": RADIOGRAPH for prefix in ("1a2b3c4d", "5e6f7a8b")}
    files |= {f"{name}.json": coco(name) for name in files}
    outcome = crop(files, annotation_format="coco", labels="image,tooth,label\n7.png,38,overlap\n")
    assert "7.png could be 1a2b3c4d-7 or 5e6f7a8b-7" in outcome.err


@pytest.mark.parametrize("word", ["unreadable", "Not assessable"])
def test_unreadable_molars_are_listed_as_excluded(crop, written, tmp_path, word):
    outcome = crop(LAYOUTS["labelme"], labels=f"radiograph,tooth,label\n7,38,{word}\n7,48,2B\n")
    assert written("manifest.csv")[["tooth", "label", "subclass"]].to_numpy().tolist() == [["48", "1", "2B"]]
    assert written("skipped.csv").iloc[:, 1:].to_numpy().tolist() == [
        ["excluded: the tooth is labelled unreadable", "38", "row 2: 7"]
    ]
    assert "excluded" in outcome.out
    assert not (tmp_path / "out/unlabelled.csv").exists()


def test_unreadable_may_be_one_of_your_own_classes(crop, written):
    labels = "radiograph,tooth,label\n7,38,unreadable\n7,48,readable\n"
    crop(LAYOUTS["labelme"], "--classes", "readable", "Unreadable", labels=labels)
    assert written("manifest.csv")["label"].tolist() == ["1", "0"]


def test_fdi_numbers_in_a_universal_format_are_not_cut_as_molars(crop):
    marks = [("17", (250, 150, 300, 250)), ("32", (540, 300, 570, 400)), ("38", LEFT)]
    objects = [{"classTitle": title, "points": {"exterior": corners(box)}} for title, box in marks]
    outcome = crop({"img/7.png": RADIOGRAPH, "ann/7.png.json": {"objects": objects}}, annotation_format="supervisely")
    assert outcome.code == 2
    assert "add --numbering fdi" in outcome.err


def test_a_photographed_radiograph_is_cut_upright_or_its_orientation_is_named(crop, written, tmp_path):
    (tmp_path / "in").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("shown", "stored"):
        Image.fromarray(np.rot90(RADIOGRAPH)).save(tmp_path / f"in/{name}.png", exif=exif, compress_level=0)
    sizes = {"shown": (1024, 512), "stored": ("512", "1024")}
    crop({f"{name}.json": labelme(imageWidth=width, imageHeight=height) for name, (width, height) in sizes.items()})
    np.testing.assert_array_equal(written("crops/shown_38.png"), EXPECTED[38])
    assert "EXIF orientation" in written("skipped.csv")["detail"].item()


def test_a_doubt_about_a_radiograph_is_told_before_its_header_is_lost(crop, written, tmp_path):
    (tmp_path / "in").mkdir()
    save_dicom(tmp_path / "in/7.dcm", dicom(RADIOGRAPH, PresentationLUTShape="INVERSE"))
    save_dicom(tmp_path / "in/8.dcm", dicom(RADIOGRAPH, WindowCenter=10, WindowWidth=20))
    told = crop({"7.json": labelme(), "8.json": labelme()}).out
    assert "both MONOCHROME2 and INVERSE" in told and "hides the picture" in told
    assert (len(written("skipped.csv")), set(written("manifest.csv")["radiograph"])) == (2, {"7"})


def test_corners_that_were_written_as_width_and_height_are_worth_a_look(crop, written):
    boxes = coco()
    boxes["annotations"] = [{"image_id": 5, "category_id": n, "bbox": box} for n, box in ((1, LEFT), (2, RIGHT))]
    assert "too large for a tooth" in crop({"7.png": RADIOGRAPH, "a.json": boxes}, annotation_format="coco").out
    assert written("skipped.csv")["tooth"].tolist() == ["38", "48"]


def test_a_molar_high_in_the_image_is_worth_a_look(crop):
    assert "is it upside down?" in crop({"7.png": RADIOGRAPH, "7.json": labelme(("38", (760, 130, 820, 210)))}).out


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (LAYOUTS["yolo"], "fit --format yolo"),
        (LAYOUTS["boxes"], "fit --format boxes"),
        ({"7.xml": "<annotation><object/></annotation>"}, "fit --format voc"),
        ({"annotations.xml": "<annotations/>"}, "export as COCO or YOLO"),
        ({"7.png": RADIOGRAPH, "7.json": labelme(("molar", LEFT))}, "the shapes are labelled 'molar'"),
    ],
)
def test_a_folder_that_gives_no_crop_gets_advice(crop, files, advice):
    assert advice in crop(files).err


@pytest.mark.parametrize("title", ["patient", "Patient ID"])
def test_a_label_sheet_from_r_keeps_each_radiographs_molars_together(crop, written, title):
    files = {f"{n}.png": RADIOGRAPH for n in range(4)}
    files |= {f"{n}.json": labelme(("38", LEFT), ("48", RIGHT), imagePath=f"{n}.png") for n in range(4)}
    rows = ["0,38,0,NA", "0,48,1,NA", "1,38,0,NA", "1,48,NA,NA", "2,38,1,P", "2,48,0,NA", "3,38,0,P"]
    outcome = crop(files, labels="\n".join([f"radiograph,tooth,label,{title}", *rows]))
    assert written("manifest.csv")["patient"].tolist() == ["0", "0", "1", "P", "P", "P"]
    assert "with no known patient: 2" in outcome.out


def test_a_study_takes_a_radiographs_name_for_its_patient_only_if_told_to(crop, tmp_path):
    assert crop(LAYOUTS["labelme"], labels="radiograph,tooth,label\n7,38,1\n7,48,2A").code == 0
    path = tmp_path / "out/manifest.csv"
    (error,) = read_manifests([path], OVERLAP, DataSettings()).errors
    assert "data.one_image_per_patient" in error
    told = read_manifests([path], OVERLAP, DataSettings(one_image_per_patient=True))
    assert not told.errors and told.cases["patient"].tolist() == ["7", "7"]
    pd.read_csv(path, dtype=str).assign(patient="P1").to_csv(path, index=False)
    assert not read_manifests([path], OVERLAP, DataSettings()).errors


@pytest.fixture
def crop_input(cli, tmp_path):
    def run(name, annotation_format="boxes", *options):
        folder = INPUTS / name / "radiographs"
        return cli("crop", folder, "--format", annotation_format, "--out", tmp_path / "out", *options)

    return run


@pytest.mark.parametrize(
    ("name", "annotation_format"),
    [
        ("tooth-number-last", "labelme"),
        ("voc-xml", "voc"),
        ("cvat-xml", "cvat"),
        ("via-json", "via"),
        ("labelstudio-json", "labelstudio"),
    ],
)
def test_an_ordinary_export_gives_both_crops(crop_input, written, name, annotation_format):
    assert crop_input(name, annotation_format).code == 0
    image = read_image(INPUTS / name / "radiographs/0001.jpg")
    np.testing.assert_array_equal(written("crops/0001_38.png"), image[118:204, 379:453])
    np.testing.assert_array_equal(written("crops/0001_48.png"), image[112:203, 74:148][:, ::-1])


def test_a_letterbox_or_a_viewers_window_changes_no_crop(crop_input, written):
    crop_input("bordered")
    image = read_image(INPUTS / "bordered/radiographs/clean.png")
    for name in ("clean", "letterbox", "screenshot"):
        np.testing.assert_array_equal(written(f"crops/{name}_38.png"), image[118:204, 379:453])
        np.testing.assert_array_equal(written(f"crops/{name}_48.png"), image[112:203, 74:148][:, ::-1])
    assert written("skipped.csv").empty


def test_a_mirrored_dicom_gives_the_patients_own_teeth(crop_input, written):
    crop_input("dicom-orientation")
    assert written("crops/usual_38.png").shape == (54, 46)
    for tooth in (38, 48):
        np.testing.assert_array_equal(written(f"crops/mirrored_{tooth}.png"), written(f"crops/usual_{tooth}.png"))
    assert written("skipped.csv")["file"].item().endswith("mirrored.dcm")


def test_labels_are_not_joined_to_numbers_that_the_orientation_contradicts(crop_input, written, tmp_path):
    (tmp_path / "labels.csv").write_text("radiograph,tooth,label\nusual,38,1\nmirrored,38,2A\nusual,48,2A\n")
    outcome = crop_input("dicom-orientation", "boxes", "--labels", tmp_path / "labels.csv")
    assert set(written("manifest.csv")["radiograph"]) == {"usual"}
    assert "so its labels may be swapped" in outcome.out


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        ("LF", np.copy),
        ("RF", np.fliplr),
        ("RH", np.flip),
        ("LH", np.flipud),
        ("FL", np.transpose),
        ("FR", np.rot90),
        ("HL", lambda image: np.rot90(image, -1)),
        ("HR", lambda image: np.flip(image.T)),
        ("AF", np.copy),
    ],
)
def test_boxes_are_in_the_stored_frame_of_a_turned_dicom(crop, written, tmp_path, orientation, stored):
    (tmp_path / "in").mkdir()
    pixels = np.ascontiguousarray(stored(RADIOGRAPH))
    save_dicom(tmp_path / "in/7.dcm", dicom(pixels, PatientOrientation=list(orientation)))
    mask = np.zeros_like(RADIOGRAPH)
    mask[LEFT[1] : LEFT[3], LEFT[0] : LEFT[2]] = 1
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(stored(mask)))
    size = {"imageWidth": pixels.shape[1], "imageHeight": pixels.shape[0]}
    crop({"7.json": labelme(("38", (x, y, x + width, y + height)), **size)})
    assert np.corrcoef(written("crops/7_38.png").ravel(), EXPECTED[38].ravel())[0, 1] > 0.9999
    assert written("skipped.csv").empty


def test_a_negative_or_a_marker_gives_the_clean_crop_or_none(crop, written):
    clean = read_image(INPUTS / "bordered/radiographs/clean.png")
    deep, lettered = clean.astype(np.uint16) * 16, cv2.putText(clean.copy(), "L", (430, 198), 0, 0.6, 255, 2)
    deep[190:200, 440:450] = 65535
    images = {"deep": deep, "lettered": lettered, "negative": 255 - clean}
    marks = labelme(("38", (384, 123, 418, 169)), ("48", (109, 117, 143, 168)))
    crop({f"{name}.png": image for name, image in images.items()} | {f"{name}.json": marks for name in images})
    assert written("manifest.csv")["image"].tolist() == ["crops/deep_48.png", "crops/lettered_48.png"]
    np.testing.assert_array_equal(written("crops/lettered_48.png"), clean[112:203, 74:148][:, ::-1])
    causes = written("skipped.csv").eval("reason + detail", engine="python")
    assert ["marker" in causes[0], "marker" in causes[1], "negative" in causes[2]] == [True] * 3


def test_dicoms_patient_id_keeps_a_patients_radiographs_together(crop, written, tmp_path):
    (tmp_path / "in").mkdir()
    ids = {"a": "ID-1", "b": "ID-1", "c": "ID-2", "d": "ID-2", "e": "", "f": "unknown"}
    for name, patient in ids.items():
        save_dicom(tmp_path / f"in/{name}.dcm", dicom(RADIOGRAPH, PatientID=patient))
    rows = [f"{name},38,0,{'P' if name == 'd' else ''}" for name in ids]
    labels = "\n".join(["radiograph,tooth,label,patient", *rows])
    crop({f"{name}.json": labelme(("38", LEFT)) for name in ids}, labels=labels)
    first, second, *others = written("manifest.csv")["patient"]
    assert first == second and "ID-1" not in first
    assert others == ["P", "P", "e", "f"]


def test_an_anonymisers_one_id_for_all_does_not_make_them_one_patient(crop, written, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        save_dicom(tmp_path / f"in/{name}.dcm", dicom(RADIOGRAPH, PatientID="000000"))
    crop({f"{name}.json": labelme(("38", LEFT)) for name in "ab"})
    assert written("manifest.csv")[["patient", "assumed_patient"]].to_numpy().tolist() == [["a", "a"], ["b", "b"]]


def test_one_boxes_table_elsewhere_is_read_in_place_of_the_folders_own(cli, written, tmp_path):
    (tmp_path / "merged.csv").write_text("image,tooth,x0,y0,x1,y1\nclean.png,48,109,117,143,168\n")
    cli("crop", INPUTS / "bordered/radiographs", "--boxes", tmp_path / "merged.csv", "--out", tmp_path / "out")
    assert written("manifest.csv")["image"].tolist() == ["crops/clean_48.png"]


def test_a_sheets_open_columns_are_settled_by_their_titles(crop, written):
    labels = "OPG,tooth,label,Exam no,drop\n7,38,2A,E1,no\n7,48,2A,E1,yes\n8,38,1,E2,no\n"
    assert "--column exclude=drop" in crop(LAYOUTS["labelme"], labels=labels).err
    columns = ("--column", "exclude=drop", "--column", "radiograph=OPG")
    assert "--column 'patient=Exam no'" in crop({}, *columns, labels=labels).err
    assert crop({}, *columns, "--column", "patient=Exam no", labels=labels).code == 0
    assert written("manifest.csv")[["tooth", "patient"]].to_numpy().tolist() == [["38", "E1"]]


@pytest.mark.parametrize(("left", "cut"), [("1", []), ("2B", ["38", "48"])])
def test_swapped_sides_get_their_labels_only_where_those_are_alike(crop, written, left, cut):
    files = {f"{n}.png": RADIOGRAPH for n in (7, 8)} | {"7.json": labelme(("38", RIGHT), ("48", LEFT))}
    crop(files | {"8.json": labelme()}, labels=f"radiograph,tooth,label\n7,38,{left}\n7,48,2A\n8,38,1\n")
    assert written("manifest.csv").query("radiograph == '7'")["tooth"].tolist() == cut


def test_the_command_offers_every_format():
    assert list(Format) == list(FORMATS)


@pytest.mark.parametrize(("classes", "expected"), [("abc", [2, 1]), ("10", [1, 0]), ("ab", [1, 0])])
def test_ones_own_classes_are_read_back_as_the_sheet_gave_them(crop, tmp_path, classes, expected):
    labels = f"radiograph,tooth,label\n7,38,{classes[-1]}\n7,48,{classes[-2]}\n"
    crop(LAYOUTS["labelme"], "--classes", *classes, labels=labels)
    manifest = read_manifests(
        [tmp_path / "out/manifest.csv"], task_of(tuple(classes)), DataSettings(one_image_per_patient=True)
    )
    assert (manifest.cases["label"].tolist(), manifest.errors) == (expected, [])
