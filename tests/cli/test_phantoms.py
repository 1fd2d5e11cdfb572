import json

import numpy as np
import pandas as pd

from fedmolar.data.images.reading import read_image
from fedmolar.dental.study_data import read_data
from fedmolar.settings.schema import Settings

SMALL = ("--set", "phantoms.sites=2", "--set", "phantoms.scale=0.015")


def test_radiographs_crop_into_the_cases_of_the_cohort(cli, tmp_path):
    clinic = tmp_path / "clinic"
    assert cli("phantoms", "--out", tmp_path / "cohort", *SMALL).code == 0
    assert cli("phantoms", "--out", clinic, "--radiographs", *SMALL).code == 0
    cut = cli("crop", clinic, "--format", "labelme", "--labels", clinic / "labels.csv", "--out", tmp_path / "cut")
    assert (cut.code, len(pd.read_csv(tmp_path / "cut/skipped.csv"))) == (0, 0)

    cohort, crops = (read_data([tmp_path / name / "manifest.csv"], Settings()) for name in ("cohort", "cut"))
    columns = ["site", "patient", "tooth", "label", "subclass"]
    assert crops.cases[columns].equals(cohort.cases[columns])
    assert crops.phantoms

    for path in (clinic / "annotations").iterdir():
        image = read_image(clinic / "images" / f"{path.stem}.jpg")
        for shape in json.loads(path.read_text())["shapes"]:
            points = np.array(shape["points"])
            x, y = (0.85 * points[2:].mean(0) + 0.15 * points[:2].mean(0)).astype(int)
            crown, around = image[y - 6 : y, x - 9 : x + 9], image[y - 60 : y + 120, x - 70 : x + 70]
            assert crown.mean() > np.median(around) + 25

    assert "already holds" in cli("phantoms", "--out", clinic, *SMALL).err
