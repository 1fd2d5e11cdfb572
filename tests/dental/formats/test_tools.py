"""The shapes of VOC, CVAT, VIA and Label Studio, and tooth numbers in any format's attributes."""

import math

import pytest

from fedmolar.errors import InputError

TOOTH = {"a.png": {38: (400, 140, 430, 180)}}
BNDBOX = "<bndbox><xmin>400</xmin><ymin>140</ymin><xmax>430.0</xmax><ymax>180</ymax></bndbox>"
CORNERS = 'xtl="400" ytl="140" xbr="430" ybr="180"'
POINTS = [[400, 140], [430, 180]]
RECT = {"name": "rect", "x": 400, "y": 140, "width": 30, "height": 40}
PER_CENT = {"x": 400 / 5.12, "y": 140 / 2.56, "width": 30 / 5.12, "height": 40 / 2.56}


def voc(mark):
    return "voc", {"a.xml": f"<annotation><filename>old.jpg</filename><object>{mark}</object></annotation>"}


def cvat(mark):
    image = f'<image name="a.png" width="512" height="256"><tag label="48"/>{mark}</image>'
    return "cvat", {"x.xml": f"<annotations><version>1.1</version>{image}</annotations>"}


def via(shape, attributes=None, listed=list, project=False):
    regions = listed([{"shape_attributes": shape, "region_attributes": attributes or {"Zahn": "38"}}])
    entries = {"a.png9": {"filename": "a.png", "regions": regions}}
    return "via", {"x.json": {"_via_settings": {}, "_via_img_metadata": entries} if project else entries}


def result(kind, value, name="label", **more):
    size = {"original_width": 512, "original_height": 256}
    return {"id": "r", "type": kind, "from_name": name, "value": value | more} | size


def studio(*results):
    other = [result("rectanglelabels", PER_CENT, rectanglelabels=["48"])]
    finished = [{"result": other}, {"result": results}, {"result": other, "was_cancelled": True}]
    tasks = [{"data": {"xray": "/data/upload/1/1a2b3c4d-a.png"}, "annotations": finished}]
    return "labelstudio", {"x.json": [*tasks, {"data": {"xray": "unfinished.png"}, "annotations": []}]}


def coco(name, attributes):
    mark = {"image_id": 1, "category_id": 1, "bbox": [400, 140, 30, 40], "attributes": attributes}
    images, categories = [{"id": 1, "file_name": "a.png"}], [{"id": 1, "name": name}]
    return "coco", {"x.json": {"images": images, "annotations": [mark], "categories": categories}}


def labelme(**fields):
    return "labelme", {"a.json": {"shapes": [{"label": "tooth", "points": POINTS} | fields]}}


TAGGED = {"classTitle": "Tooth", "points": {"exterior": POINTS}, "tags": [{"name": "FDI", "value": 38}]}
NUMBERED = "<attributes><attribute><name>tooth</name><value>38</value></attribute></attributes>"
ROTATED = f"<robndbox><cx>415</cx><cy>160</cy><w>40</w><h>30</h><angle>{math.pi / 2}</angle></robndbox>"
TURNED = {"x": 430 / 5.12, "y": 140 / 2.56, "width": 40 / 5.12, "height": 30 / 2.56, "rotation": 90}
ELLIPSE = {"x": 415 / 5.12, "y": 160 / 2.56, "radiusX": 15 / 5.12, "radiusY": 20 / 2.56}


@pytest.mark.parametrize(
    ("name", "files"),
    [
        voc(f"<name> 38 </name><part><name>48</name></part>{BNDBOX}"),
        voc(f"<name>molar</name>{BNDBOX}{NUMBERED}"),
        voc(f"<name>38</name>{ROTATED}"),
        cvat(f'<box label="tooth" {CORNERS}><attribute name="Tooth number">38</attribute></box>'),
        cvat('<box label="38" xtl="395" ytl="145" xbr="435" ybr="175" rotation="90"/>'),
        cvat('<polygon label="38" points="400,140;430.0,150;410,180"/>'),
        cvat('<ellipse label="38" cx="415" cy="160" rx="20" ry="15" rotation="90"/>'),
        cvat('<mask label="38" rle="0, 1200" left="400" top="140" width="30" height="40"/>'),
        via(RECT, project=True),
        via(RECT, {"class": "tooth", "fdi": {"38": True}, "quality": "4"}, listed=lambda one: dict(enumerate(one))),
        via({"name": "ellipse", "cx": 415, "cy": 160, "rx": 15, "ry": 20}),
        studio(result("rectanglelabels", TURNED, rectanglelabels=["38"])),
        studio(result("ellipselabels", ELLIPSE, ellipselabels=["38"])),
        studio(result("polygonlabels", {"points": [[x / 5.12, y / 2.56] for x, y in POINTS]}, polygonlabels=["38"])),
        studio(result("rectangle", PER_CENT), result("labels", PER_CENT, labels=["38"])),
        studio(result("rectangle", PER_CENT), result("choices", PER_CENT, "fdi", choices=["38"])),
        studio(result("rectangle", PER_CENT), result("number", PER_CENT, "tooth_id", number=38)),
        coco("tooth", {"occluded": False, "tooth_number": 38.0}),
        coco("38", {"number": 2}),
        labelme(attributes={"FDI": "3.8"}),
        labelme(flags={"48": False, "38": True}),
        labelme(description="38"),
        ("supervisely", {"a.png.json": {"objects": [TAGGED]}}),
    ],
)
def test_each_shape_and_each_place_for_a_number_gives_the_tooth(read_folder, name, files):
    assert read_folder(name, files | {"a.png": ""}) == (TOOTH, "")


@pytest.mark.parametrize(
    ("name", "files"),
    [coco("canal", {"tooth": 38}), coco("tooth", {"track_id": 38}), via(RECT, {"type": "caries", "tooth": "38"})],
)
def test_another_thing_or_another_number_is_not_the_tooth(read_folder, name, files):
    assert read_folder(name, files | {"a.png": ""}) == ({"a.png": {}}, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_xml_entities_are_not_expanded(read_folder, tmp_path, encoding):
    text = f'<!DOCTYPE a [<!ENTITY n "38">]><annotation><object><name>&n;</name>{BNDBOX}</object></annotation>'
    (tmp_path / "a.xml").write_text(text, encoding)
    with pytest.raises(InputError, match="without entities"):
        read_folder("voc", {"a.png": ""})
