"""Phantom cohorts with a site that has gone wrong. Run it to write one: faulty_sites.py FOLDER [--flip SITE]."""

import argparse
from pathlib import Path

import pandas as pd
from PIL import Image, ImageOps

from fedmolar.data.phantoms import write_cohort
from fedmolar.settings.schema import PhantomSettings


def write_faulty_cohort(
    folder: Path, phantoms: PhantomSettings, flip: str | None = None, invert: str | None = None
) -> Path:
    manifest = write_cohort(folder, phantoms)
    cases = pd.read_csv(manifest, dtype=str)
    cases["label"] = ((cases["label"] != "1") ^ (cases["site"] == flip)).astype(int)
    for image in cases.loc[cases["site"] == invert, "image"]:
        with Image.open(folder / image) as picture:
            inverted = ImageOps.invert(picture)
        inverted.save(folder / image)
    cases.to_csv(manifest, index=False)
    return manifest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--flip", help="the site whose labels are reversed")
    parser.add_argument("--invert", help="the site whose images are negatives")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    print(write_faulty_cohort(arguments.folder, PhantomSettings(), arguments.flip, arguments.invert))
