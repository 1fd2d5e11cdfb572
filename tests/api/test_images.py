"""What is found in the images, and how they were prepared, reaches the user and the model file."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedmolar.errors import InputError, RunFailed
from fedmolar.runs.model_files import read_model_info
from image_forms import picture
from support.memory import run_in_memory

QUICK = {"arms": ["centralized"], "train__rounds": 1, "image__scaling": "robust"}


@pytest.fixture
def marked(tmp_path):
    """A manifest of 12-bit images, each with a letter at the top of 16 bits."""
    for seed in range(24):
        pixels = picture(seed).astype(np.uint16) * 16
        pixels[:4, :4] = 65535
        Image.fromarray(pixels).save(tmp_path / f"{seed}.png")
    rows = [f"{seed}.png,{seed % 2},{'ab'[seed // 12]},p{seed}" for seed in range(24)]
    (tmp_path / "manifest.csv").write_text("\n".join(["image,label,site,patient", *rows]))
    return tmp_path / "manifest.csv"


def test_a_marker_is_refused_unless_scaling_is_robust_which_the_model_records(marked, tmp_path):
    with pytest.raises(InputError, match="extreme pixels"):
        run_in_memory(tmp_path / "run", marked, **QUICK | {"image__scaling": "full_range"})
    run_in_memory(tmp_path / "run", marked, **QUICK)
    assert read_model_info(tmp_path / "run/model.safetensors").image.scaling == "robust"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_the_cache_fails_the_run_and_is_named(marked, tmp_path, monkeypatch):
    monkeypatch.setattr("fedmolar.data.images.cache.atomic", lambda path: nullcontext(Path("/dev/full")))
    with pytest.raises(RunFailed, match="disk full") as failure:
        run_in_memory(tmp_path / "run", marked, run__cache=str(tmp_path / "kept"), **QUICK)
    assert str(tmp_path / "kept") in str(failure.value)
