import json

import numpy as np
import pytest

from fedmolar.data.images.picture import Picture
from fedmolar.dental.collection import find_radiographs
from fedmolar.dental.molars import find_molars


@pytest.fixture
def read_folder(tmp_path):
    """Write files, and give each 512 x 256 radiograph's boxes by its path, and what was left over."""

    def read(format_name, files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        radiographs, findings = find_radiographs(tmp_path, format_name)
        found = {}
        for radiograph in radiographs:
            molars = find_molars(radiograph, "fdi", Picture(np.zeros((256, 512))))
            findings += molars.skipped
            boxes = {tooth: tuple(round(edge, 2) for edge in box) for tooth, box in molars.boxes.items()}
            found[radiograph.path.relative_to(tmp_path).as_posix()] = boxes
        return found, "\n".join(f"{finding.reason}: {finding.detail}" for finding in findings)

    return read
