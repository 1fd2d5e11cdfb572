import shutil

import pandas as pd
import pytest

from fedmolar.reporting import pictures
from fedmolar.reporting.build import build_report
from support.commands import table
from support.memory import run_in_memory


def test_the_maps_that_scoring_keeps_give_the_report_that_the_model_files_give(tmp_path, undrawn, monkeypatch):
    loaded, load = [], pictures.load_model
    monkeypatch.setattr(pictures, "load_model", lambda path, *more: loaded.append(path) or load(path, *more))
    study = {"model__name": "small_resnet", "arms": ["local", "fedavg", "fedbn"], "train__rounds": 1}
    run_in_memory(tmp_path, report=True, analysis__pictures=True, **study)
    from_scoring = table(tmp_path, "tables/gradcam-checks.csv")
    assert len(loaded) == 1 and len(from_scoring) == 5  # One network is needed for the maps with random weights.

    build_report(tmp_path)
    assert len(loaded) == 1 + len(list((tmp_path / "models").iterdir()))
    assert from_scoring["heat_in_region"].nunique() == 5
    pd.testing.assert_frame_equal(from_scoring, table(tmp_path, "tables/gradcam-checks.csv"), atol=1e-3)


def test_a_model_that_is_trained_again_without_pictures_loses_its_old_maps(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("no space left")

    monkeypatch.setattr("fedmolar.api.run.complete_run", full_disk)  # A finished run would drop all its work.
    study = {"arms": ["fedavg"], "phantoms__sites": 2, "train__rounds": 1}
    with pytest.raises(OSError, match="no space"):
        run_in_memory(tmp_path, analysis__pictures=True, **study)
    assert len(list(tmp_path.glob("work/maps/*/*/*"))) == 2
    shutil.rmtree(tmp_path / "work/records")
    with pytest.raises(OSError, match="no space"):
        run_in_memory(tmp_path, resume=True, analysis__pictures=False, **study)
    assert not list(tmp_path.glob("work/maps/*/*/*"))
