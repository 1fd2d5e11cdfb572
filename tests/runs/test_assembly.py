"""The model files of a run decide as its report says that they do, at every sharing level."""

import numpy as np
import pytest

from fedmolar.protocol.messages import Scores
from fedmolar.protocol.plan import Training
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.assembly import assemble
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.runs.model_files import read_model_info
from fedmolar.runs.records import Records, Result
from fedmolar.runs.tables import case_id
from fedmolar.settings import load_settings
from fedmolar_analysis.files import write_json
from site_scores import LEVELS, cohort, in_folds, score, share

CASES = cohort(sites=2, cases=80)
CASES["place"] = CASES.groupby("site").cumcount()
CASES["case"] = list(map(case_id, CASES["site"], CASES["place"]))


@pytest.fixture(scope="module", params=LEVELS)
def level(request):
    return request.param


@pytest.fixture(scope="module")
def run(tmp_path_factory, level):
    """Two folds that score on different scales, of one sound model and one that has the classes backwards."""
    folder, info = RunFolder(tmp_path_factory.mktemp(level)), RunInfo(settings=load_settings("demo"))
    predictions = in_folds(score(CASES, {"fedavg": 2, "fedprox": -20}), 2)
    predictions["logit"] += 3 * predictions["fold"]
    for (arm, fold), rows in predictions.groupby(["model", "fold"]):
        result = Result.begin(Training(arm=arm, variant="default", fold=fold, seed=0), info.settings)
        for site, own in rows.groupby("site"):
            result.scores[site] = Scores(case=list(own["place"]), split=list(own["split"]), logit=list(own["logit"]))
        Records(folder).write_result(result)
        Records(folder).write_model(result.training, {"weight": np.zeros(1, np.float32)})
    if level != "cases":
        write_json(folder.path / "shared.json", share(predictions, level))
    folder.write_info(info)
    assemble(folder, folder, info, CASES)
    return folder


def files_of(run, model):
    return [read_model_info(path) for path in sorted(run.models.glob(f"{model}-*"))]


def test_each_file_has_the_threshold_that_the_report_gives_its_fold(run, level):
    rows = RunData.read(run).findings.metrics.every.query("model == 'fedavg' and site == 'all' and split == 'test'")
    first, second = files = files_of(run, "fedavg")
    assert [first.threshold, second.threshold] == list(rows["threshold"])
    assert second.threshold - first.threshold > 2
    for info in files:
        assert (info.slope is None) == ("calibrates its own copy" in info.note) == (level != "cases")


def test_a_file_with_no_threshold_says_why(run):
    found = [(info.threshold, "none does better than chance" in info.note) for info in files_of(run, "fedprox")]
    assert found == [(None, True)] * 2
