from support.memory import run_in_memory


def test_a_rate_of_1000_is_told_on_the_first_screen(tmp_path, undrawn):
    study = {"arms": ["fedavg"], "model__name": "small_resnet", "phantoms__sites": 2, "train__rounds": 1}
    run_in_memory(tmp_path, report=True, train__lr=1000, analysis__pictures=False, **study)
    assert "Training diverged for fedavg" in (tmp_path / "report.html").read_text()
