"""The annotation formats. Each is a row here, and a module of that name with the functions that `reading` describes."""

from typing import NamedTuple


class Format(NamedTuple):
    """What is known of a format before any file is read.

    Attributes:
        files: What holds its annotations: `JSON file`, `XML file`, or else what its module reads by itself.
        numbering: How it numbers teeth, unless the user says otherwise.
        image_folder: How the name of its usual folder of images starts.
    """

    files: str
    numbering: str = "fdi"
    image_folder: str = "images"


FORMATS = {
    "labelme": Format("JSON file"),
    "coco": Format("JSON file"),
    "yolo": Format("text file"),
    "voc": Format("XML file", image_folder="jpegimages"),
    "cvat": Format("XML file"),
    "via": Format("JSON file"),
    "labelstudio": Format("JSON file"),
    "supervisely": Format("JSON file", "universal", "img"),
    "dentex": Format("JSON file", image_folder="xrays"),
    "tufts": Format("JSON file", "universal", "radiographs"),
    "boxes": Format("boxes.csv or boxes.xlsx"),
}
