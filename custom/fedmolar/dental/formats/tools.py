"""The annotation tools' own JSON and XML files. Each reader takes a file's `path` and its `document`."""

from __future__ import annotations

import base64
import cmath
import json
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fedmolar.dental.annotations import DIAGNOSED, Annotation, Finding, Shape, full_label, stated_size
from fedmolar.dental.shapes import Box, box_around, box_around_ellipse, box_around_flat, box_around_mask, decode_mask

MAX_ANNOTATION_BYTES = 1024**3
_VIA_LABELS = ("label", "class", "name", "type", "category")


def read_text(path: Path) -> str:
    """Return the text of the annotation file at `path`."""
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise ValueError(f"it is past the limit of {MAX_ANNOTATION_BYTES:,} bytes")
    return path.read_text(encoding="utf-8-sig")


def read_document(path: Path) -> Any:
    """Return the value of the JSON file at `path`, or the root of the XML file."""
    text = read_text(path)
    if path.suffix.lower() == ".json":
        return json.loads(text)
    # Entities can expand without bound or name other files. With NULs, the parser would find them in UTF-16.
    if re.search(r"<!ENTITY|\0", text):
        raise ValueError("it is not plain UTF-8 XML without entities")
    return ElementTree.fromstring(text)


def unreadable_annotation(path: Path, error: Exception) -> Finding:
    """Return the finding that the file at `path` failed with this `error`."""
    causes = {
        KeyError: f"it lacks {error}",
        UnicodeDecodeError: "it is not UTF-8 text",
        json.JSONDecodeError: f"it is not valid JSON ({error})",
        ElementTree.ParseError: f"it is not valid XML ({error})",
    }
    return Finding(str(path), "unreadable annotation file", detail=causes.get(type(error), str(error)))


def read_labelme(path: Path, document: Any) -> list[Annotation]:
    """Return the one annotation of a LabelMe file, as in ADLD and from the tools that are built on LabelMe."""
    size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    shapes = [_labelme_shape(shape, size) for shape in document["shapes"]]
    # imagePath keeps the name that the image had when it was annotated, so the file's own name comes first.
    names = (path.stem, str(document.get("imagePath") or ""))
    holds_image, diseased_only = bool(document.get("imageData")), any(DIAGNOSED.fullmatch(label) for label, _ in shapes)
    return [Annotation(path, names, shapes, size, holds_image=holds_image, diseased_only=diseased_only)]


def embedded_image(path: Path) -> bytes:
    """Return the image that LabelMe saved inside its file at `path`. Some tools write it as a `data:` address."""
    return base64.b64decode(str(read_document(path)["imageData"]).rpartition(",")[2])


def _labelme_shape(shape: Any, size: tuple[float, float] | None) -> Shape:
    # X-AnyLabeling has attributes. LabelMe itself has only a shape's flags and its description.
    notes = [*(name for name, is_set in (shape.get("flags") or {}).items() if is_set), str(shape.get("description"))]
    number = " ".join(note.strip() for note in notes if note.strip().isdecimal())
    label = full_label(full_label(shape["label"], shape.get("attributes")), {"number": number})
    frame, kind = box_around(shape.get("points")), shape.get("shape_type")
    if frame and kind == "circle":
        (x, y), radius = map(float, shape["points"][0]), math.hypot(frame.width, frame.height)
        return label, box_around_ellipse(x, y, radius, radius)
    # A mask covers the image, or fills the frame that its two points give, which may be wider than the tooth.
    if kind != "mask" or (mask := decode_mask(shape.get("mask"))) is None:
        return label, frame
    if not (box := box_around_mask(mask)) or size == mask.shape[::-1]:
        return label, box
    return label, box.moved(frame.left, frame.top) if frame and box.area < mask.size else frame


def read_supervisely(path: Path, document: Any) -> list[Annotation]:
    """Return the one annotation of Supervisely's `ann/N.jpg.json` for `img/N.jpg`, as in TSXK."""
    shapes, size = list(map(_supervisely_shape, document["objects"])), document.get("size") or {}
    return [Annotation(path, (path.stem,), shapes, stated_size(size.get("width"), size.get("height")))]


def _supervisely_shape(mark: Any) -> Shape:
    tags = {tag.get("name"): tag.get("value") for tag in mark.get("tags") or () if isinstance(tag, dict)}
    label = full_label(mark["classTitle"], tags)
    match mark:
        case {"bitmap": {"data": data, "origin": [x, y]}} if (mask := decode_mask(data)) is not None:
            return label, (box := box_around_mask(mask)) and box.moved(x, y)
        case {"points": {"exterior": points}} | {"points": list() as points}:
            return label, box_around(points, mark.get("angle") or 0)
    return label, None


def read_tufts(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each image in the Tufts Dental Database's `teeth_bbox.json`."""
    return [
        Annotation(
            path, (str(entry["External ID"]),), list(map(_tufts_shape, (entry["Label"] or {}).get("objects", [])))
        )
        for entry in document
    ]


def _tufts_shape(mark: Any) -> Shape:
    edges = mark.get("bounding box") or []  # Top, left, bottom, right.
    return str(mark["title"]), box_around_flat(edges[::-1])


def read_via(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each image in a project or export of the VGG Image Annotator, version 1 or 2."""
    annotations = []
    for entry in document.get("_via_img_metadata", document).values():
        regions = entry["regions"].values() if isinstance(entry["regions"], dict) else entry["regions"]
        annotations.append(Annotation(path, (str(entry["filename"]),), list(map(_via_shape, regions))))
    return annotations


def _via_shape(region: Any) -> Shape:
    """A region has no label, only attributes of the user's naming. Check boxes give a mapping."""
    given = region["region_attributes"]
    texts = {name: " ".join(value) if isinstance(value, dict) else str(value) for name, value in given.items()}
    label = full_label(
        next((texts[name] for name in texts if name.lower() in _VIA_LABELS or len(texts) == 1), ""), texts
    )
    match shape := region["shape_attributes"]:
        case {"x": x, "y": y, "width": width, "height": height}:
            return label, box_around([(x, y), (x + width, y + height)])
        case {"cx": x, "cy": y, "rx": across, "ry": down} | {"cx": x, "cy": y, "r": across as down}:
            return label, box_around_ellipse(x, y, across, down, shape.get("theta", 0))
    return label, box_around(zip(shape.get("all_points_x", ()), shape.get("all_points_y", ()), strict=True))


def read_label_studio(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each finished task in Label Studio's JSON export: its ground truth, or else its last."""
    annotations = []
    for task in document:
        if finished := [one for one in task["annotations"] if not one.get("was_cancelled")]:
            results = max(reversed(finished), key=lambda one: bool(one.get("ground_truth")))["result"]
            regions, size = defaultdict(list), None
            # A region's label and each of its attributes may be a result of its own, under the region's id.
            for place, result in enumerate(one for one in results if "original_width" in one):
                regions[result.get("id", place)].append(result)
                size = stated_size(result["original_width"], result["original_height"])
            image = task["data"].get("image") or next(iter(task["data"].values()), "")
            annotations.append(Annotation(path, (str(image),), list(map(_studio_shape, regions.values())), size))
    return annotations


def _studio_shape(parts: list[Any]) -> Shape:
    values = {part["from_name"]: part["value"] for part in parts}
    names = [name for part in parts if part["type"].endswith("labels") for name in part["value"][part["type"]]]
    attributes = {
        key: one.get("number") or " ".join(one.get("choices") or one.get("text", [])) for key, one in values.items()
    }
    label, drawn = full_label(" ".join(names), attributes), parts[0]["value"]
    across, down = parts[0]["original_width"] / 100, parts[0]["original_height"] / 100  # Shapes are in per cent.
    radians = math.radians(drawn.get("rotation") or 0)
    match drawn:
        case {"x": x, "y": y, "radiusX": width, "radiusY": height}:
            return label, box_around_ellipse(x * across, y * down, width * across, height * down, radians)
        case {"x": x, "y": y, "width": width, "height": height}:  # It turns about its top left corner.
            corners = [complex(a, b) * cmath.rect(1, radians) for a in (0, width * across) for b in (0, height * down)]
            return label, box_around((x * across + corner.real, y * down + corner.imag) for corner in corners)
    return label, box_around((x * across, y * down) for x, y in drawn.get("points", ()))


def read_voc(path: Path, document: Element) -> list[Annotation]:
    """Return the one annotation of a Pascal VOC file, as LabelImg, CVAT and Roboflow write it."""
    size = stated_size(document.findtext("size/width"), document.findtext("size/height"))
    # `filename` keeps the name that the image had when it was annotated, so the file's own name comes first.
    names = path.stem, document.findtext("filename", "").strip()
    return [Annotation(path, names, list(map(_voc_shape, document.findall("object"))), size)]


def _voc_shape(mark: Element) -> Shape:
    attributes = {one.findtext("name"): one.findtext("value") for one in mark.findall("attributes/attribute")}
    label = full_label(mark.findtext("name", ""), {child.tag: child.text for child in mark} | attributes)
    if (turned := mark.find("robndbox")) is not None:  # roLabelImg's: a centre, a size and radians.
        x, y, width, height, angle = (float(turned.findtext(name, "")) for name in ("cx", "cy", "w", "h", "angle"))
        return label, box_around([(x - width / 2, y - height / 2), (x + width / 2, y + height / 2)], angle)
    return label, box_around_flat([mark.findtext(f"bndbox/{name}") for name in ("xmin", "ymin", "xmax", "ymax")])


def read_cvat(path: Path, document: Element) -> list[Annotation]:
    """Return an annotation for each image in CVAT's own XML export."""
    return [
        Annotation(
            path,
            (image.attrib["name"],),
            [_cvat_shape(mark) for mark in image if mark.tag != "tag"],  # That labels the whole image.
            stated_size(image.get("width"), image.get("height")),
        )
        for image in document.findall("image")
    ]


def _cvat_shape(mark: Element) -> Shape:
    label = full_label(mark.attrib["label"], {one.get("name"): one.text for one in mark})
    radians = math.radians(float(mark.get("rotation", 0)))
    match mark.attrib:
        case {"xtl": left, "ytl": top, "xbr": right, "ybr": bottom}:
            return label, box_around([(left, top), (right, bottom)], radians)
        case {"cx": x, "cy": y, "rx": across, "ry": down}:
            return label, box_around_ellipse(float(x), float(y), float(across), float(down), radians)
        case {"rle": _, "left": left, "top": top, "width": width, "height": height}:
            return label, Box(0, 0, int(width), int(height)).moved(int(left), int(top))
    return label, box_around_flat(re.split("[,;]", mark.get("points", "")))
