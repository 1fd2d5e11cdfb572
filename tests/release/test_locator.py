"""Locators that 0.2.0 stored, under two versions of transformers, find what they found then."""

import json

import pytest

from fedmolar.data.images.reading import read_image
from fedmolar.dental.locator.model import load_locator
from support.commands import RELEASE_2


@pytest.mark.parametrize("version", ["5.17.0", "5.27.1"])
def test_a_stored_locator_gives_its_stored_finds(version):
    folder = RELEASE_2 / f"transformers-{version}"
    finds = load_locator(folder / "locator.safetensors", "cpu").find(read_image(RELEASE_2 / "radiograph.jpg"))
    assert [(find.tooth, list(find.box), find.confidence) for find in finds] == [
        (find["tooth"], find["box"], pytest.approx(find["confidence"], abs=1e-4))
        for find in json.loads((folder / "locator.json").read_text())
    ]
