"""Phantom radiographs and a locator for them, made once in each test process."""

import atexit
import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest

from fedmolar.cli.preparing import locator
from fedmolar.dental.locator.model import Find
from fedmolar.dental.phantoms.radiographs import write_radiographs
from fedmolar.dental.shapes import Box, box_around
from fedmolar.settings.schema import PhantomSettings


def learn_briefly(patch, steps=60):
    """Phantoms are easy, so a fraction of the usual training does."""
    patch.setattr("fedmolar.dental.locator.fitting._LEAST_STEPS", steps)
    patch.setattr("fedmolar.dental.locator.fitting._EPOCHS", 0)


@cache
def phantom_clinic():
    """A folder with `known/` and `new/` radiographs, and `locator.safetensors`, which learned from the first."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    write_radiographs(folder / "known", PhantomSettings(sites=2, scale=0.04))
    write_radiographs(folder / "new", PhantomSettings(sites=1, scale=0.015, seed=1))
    with pytest.MonkeyPatch.context() as patch:
        learn_briefly(patch)
        locator([folder / "known"], folder / "locator.safetensors", annotation_format="labelme", encoder="untrained")
    return folder


def drawn_boxes(folder):
    """Where the phantoms' molars are, by radiograph and tooth."""
    return {
        (path.stem, int(shape["label"])): box_around(shape["points"])
        for path in sorted((folder / "annotations").iterdir())
        for shape in json.loads(path.read_text())["shapes"]
    }


def answering(patch, tooth38, tooth48):
    """Have every locator give these confidences for the boxes where phantoms have their molars."""
    sides = [Find(38, Box(760, 260, 830, 350), tooth38), Find(48, Box(194, 260, 264, 350), tooth48)]
    patch.setattr("fedmolar.dental.locator.model.Locator.find", lambda *_: sides)
