"""Label Studio's own JSON export: a list of tasks, with shapes in per cent of the image."""

from __future__ import annotations

import cmath
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation, Shape, full_label, stated_size
from fedmolar.dental.shapes import Box, box_around, box_around_ellipse


def matches(document: Any) -> bool:
    """Return whether a JSON `document` is a list of Label Studio's tasks."""
    tasks = document if isinstance(document, list) else []
    return any(isinstance(task, dict) and {"data", "annotations"} <= task.keys() for task in tasks)


def read(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each finished task in the `document` from `path`: its ground truth, or else its last."""
    annotations = []
    for task in document:
        if finished := [one for one in task["annotations"] if not one.get("was_cancelled")]:
            results = max(reversed(finished), key=lambda one: bool(one.get("ground_truth")))["result"]
            drawn = [result for result in results if "original_width" in result]
            image = task["data"].get("image") or next(iter(task["data"].values()), "")
            size = stated_size(drawn[0]["original_width"], drawn[0]["original_height"]) if drawn else None
            annotations.append(Annotation(path, (str(image),), _shapes(drawn), size))
    return annotations


def _shapes(results: list[Any]) -> list[Shape]:
    """A region's label and each of its attributes may be a result of its own, under the region's id."""
    regions = defaultdict(list)
    for place, result in enumerate(results):
        regions[result.get("id", place)].append(result)
    return [(_label(parts), _box(parts[0])) for parts in regions.values()]


def _label(parts: list[Any]) -> str:
    labels, attributes = [], {}
    for part in parts:
        value = part["value"]
        if part["type"].endswith("labels"):
            labels += value[part["type"]]
        attributes[part["from_name"]] = value.get("number") or " ".join(value.get("choices") or value.get("text", []))
    return full_label(" ".join(labels), attributes)


def _box(result: Any) -> Box | None:
    across, down = result["original_width"] / 100, result["original_height"] / 100
    radians = math.radians(result["value"].get("rotation") or 0)
    match result["value"]:
        case {"x": x, "y": y, "radiusX": width, "radiusY": height}:
            return box_around_ellipse(x * across, y * down, width * across, height * down, radians)
        case {"x": x, "y": y, "width": width, "height": height}:  # It turns about its top left corner.
            corners = [complex(a, b) * cmath.rect(1, radians) for a in (0, width * across) for b in (0, height * down)]
            return box_around((x * across + corner.real, y * down + corner.imag) for corner in corners)
        case {"points": points}:
            return box_around((x * across, y * down) for x, y in points)
    return None
