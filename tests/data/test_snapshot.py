"""What happens to the manifest and the images after the checks must not reach the results."""

import shutil
import sys

import pandas as pd
import pytest

from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import RunFailed
from fedmolar.settings.schema import PhantomSettings
from support.commands import run_info, table
from support.memory import run_in_memory

QUICK = {"arms": ["fedavg"], "train__rounds": 1}
OPENED = []
sys.addaudithook(lambda event, details: OPENED.append(str(details[0])) if OPENED and event == "open" else None)


@pytest.fixture
def manifest(tmp_path):
    return write_cohort(tmp_path / "data", PhantomSettings(sites=2, scale=0.05))


def test_a_manifest_that_is_sorted_and_saved_during_the_run_changes_nothing(tmp_path, manifest):
    run_in_memory(tmp_path / "calm", manifest, **QUICK)
    resorted = pd.read_csv(manifest, dtype=str).sort_values("label")
    run_in_memory(tmp_path / "saved", manifest, before=lambda _: resorted.to_csv(manifest, index=False), **QUICK)
    for name in ("predictions.csv", "split.csv"):
        assert table(tmp_path / "saved", name).equals(table(tmp_path / "calm", name))
    assert run_info(tmp_path / "saved")["data_hash"] == run_info(tmp_path / "calm")["data_hash"]


def test_an_image_that_is_replaced_during_the_run_stops_it(tmp_path, manifest):
    first, second, *_ = sorted(manifest.parent.glob("site-*/*.png"))
    with pytest.raises(RunFailed, match=f"has changed since it was checked.*{first.name}"):
        run_in_memory(tmp_path / "run", manifest, before=lambda _: shutil.copy(second, first), **QUICK)


def test_the_manifest_is_opened_once_and_an_image_twice(tmp_path, manifest):
    """Once for the checks and its hash, and once for the cache."""
    OPENED.append("from here on")
    run_in_memory(tmp_path / "run", manifest, **QUICK)
    opened, OPENED[:] = list(OPENED), []
    assert opened.count(str(manifest)) == 1
    assert {opened.count(image) for image in table(tmp_path / "run", "split.csv")["image"]} == {2}
