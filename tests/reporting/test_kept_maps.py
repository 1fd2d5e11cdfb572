import pandas as pd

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
