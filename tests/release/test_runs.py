"""Every run folder that a release wrote opens, reports, resumes, grows and gives its final model."""

import json
import shutil

import pytest

import fedmolar
from fedmolar.api.finalize import finalize_study
from fedmolar.errors import InputError
from fedmolar.models.tensor_files import load_arrays
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import read_model_info
from fedmolar_analysis.folders import marked_as
from support import hub
from support.commands import RELEASE_1, RELEASE_2, Command, run_info, table
from support.memory import run_in_memory, simulator_in_memory

MANIFEST = RELEASE_1 / "cohort" / "manifest.csv"
KEYS = ["case", "site", "patient", "split", "label", "model"]
NETWORKS = {"train__lr": 0.02, "federation__keep_optimizer": True}
HEADS = {"model__name": "hf:tiny/dinov2", "model__weights": "imagenet", "model__layer": 2, "model__grid": 2}
pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture(scope="module", autouse=True)
def encoder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        hub.use_cache(cache := tmp_path_factory.mktemp("hub"), patch)
        hub.publish(cache, "dinov2")
        yield


def copied(source, tmp_path):
    return shutil.copytree(source, tmp_path / "run")


def resume(run, **changes):
    """With the run's own settings, and these changes. Returns the federation."""
    settings = RunFolder(run).read_info().settings.model_dump(mode="json") | changes
    with simulator_in_memory() as federation:
        fedmolar.run_study(MANIFEST, run, settings=settings, resume=True, progress=False)
    return federation


def name_of(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize(
    ("source", "resumed", "settings"),
    [
        (
            RELEASE_1 / "interrupted",
            "resumed-predictions.csv",
            NETWORKS
            | {
                "arms": ["local", "fedadam", "scaffold", "ditto"],
                "train__average_last": 2,
                "phantoms": {"sites": 8, "scale": 0.4},
            },
        ),
        (RELEASE_2 / "interrupted", "interrupted-resumed.csv", NETWORKS | {"arms": ["local", "fedadam", "ditto"]}),
        (RELEASE_2 / "interrupted-heads", "interrupted-heads-resumed.csv", HEADS | {"arms": ["local", "exact"]}),
    ],
    ids=["1", "2", "2-heads"],
)
def test_an_interrupted_run_resumes(tmp_path, source, resumed, settings):
    run = copied(source, tmp_path)
    said = run_in_memory(run, MANIFEST, resume=True, config=RELEASE_1 / "study.yaml", **settings)
    if source.parent == RELEASE_1:
        assert not said.exchanges("TrainRound", arm="fedadam") and len(said.exchanges("TrainRound", arm="ditto")) == 6
    then, now = table(source.parent, resumed), table(run, "predictions.csv")
    assert now[KEYS].equals(then[KEYS]) and marked_as(run) == "run"
    # Processors round differently. That moves a local model, trained here from its first step, by up to 0.006, and
    # the others by 0.0002. Other batches move a local model by 0.3 or more, and lost moments move Ditto by 0.25.
    gaps = (now["logit"] - then["logit"]).abs()
    local = now["model"].str.startswith("local:")
    assert (gaps[local] < 0.05).all() and (gaps[~local] < 2e-3).all(), gaps.groupby(now["model"]).max()


@pytest.mark.parametrize("name", ["networks", "heads", "histograms"])
def test_a_run_of_the_second_release_reports_the_same_aucs_and_none_of_its_old_texts(cli, tmp_path, name):
    """tests/release/test_reports.py has the first release's."""
    run = copied(RELEASE_2 / name, tmp_path)
    texts = {"warnings": ["Patient zq7 has 12 images."], "notes": ["/data/zq7.csv: labels read as 0 and 1."]}
    (run / "run.json").write_text(json.dumps(run_info(run) | texts))
    assert cli("report", run).code == 0
    then, now = table(RELEASE_2 / name, "tables/metrics.csv"), fedmolar.open_run(run).metrics
    assert now["auc"].tolist() == pytest.approx(then["auc"].tolist(), nan_ok=True)
    assert [path.name for path in run.rglob("*") if path.is_file() and b"zq7" in path.read_bytes()] == ["run.json"]


@pytest.mark.parametrize(
    "source", [RELEASE_1 / "cases", RELEASE_1 / "folds", RELEASE_2 / "networks", RELEASE_2 / "heads"], ids=name_of
)
def test_a_finished_run_grows_and_keeps_its_models_and_predictions(tmp_path, source):
    run, settings = copied(source, tmp_path), run_info(source)["settings"]
    arms = [*settings["arms"], "exact_personal" if "exact" in settings["arms"] else "fedprox"]
    resume(run, arms=arms)
    then, now = table(source, "predictions.csv"), table(run, "predictions.csv")
    assert set(now["model"]) - set(then["model"]) == {arms[-1]}
    assert now[now["model"] != arms[-1]].reset_index(drop=True).equals(then)
    assert all((run / "models" / path.name).read_bytes() == path.read_bytes() for path in source.glob("models/*"))


def test_a_finished_run_without_single_cases_is_complete_and_says_why_it_cannot_grow(tmp_path):
    """The first release's runs of this kind are on phantoms that were not kept."""
    run = copied(RELEASE_2 / "histograms", tmp_path)
    assert not resume(run).log
    with pytest.raises(InputError, match="shared no single cases"):
        resume(run, seeds=[0, 1])


def test_finalize_gives_the_model_that_the_release_gave(tmp_path):
    with simulator_in_memory():
        now = finalize_study(copied(RELEASE_2 / "heads", tmp_path), [MANIFEST], tmp_path / "final")
    then = RELEASE_2 / "final" / "model.safetensors"
    assert read_model_info(now).threshold == pytest.approx(read_model_info(then).threshold, abs=1e-3)
    for name, weights in load_arrays(then).items():
        if name.startswith("head."):
            assert load_arrays(now)[name] == pytest.approx(weights, abs=1e-3)


def test_a_cross_validation_of_the_first_release_can_be_finalized(tmp_path):
    with simulator_in_memory():
        info = read_model_info(finalize_study(copied(RELEASE_1 / "folds", tmp_path), [MANIFEST], tmp_path / "final"))
    assert (info.model, info.variant, info.at_home.cases) == (
        "fedavg",
        "fast",
        len(table(MANIFEST.parent, MANIFEST.name)),
    )


def test_a_validation_opens(cli):
    results = fedmolar.open_run(RELEASE_2 / "validation")
    assert results.cautions == json.loads((results.path / "validation.json").read_text())["cautions"]
    assert len(results.predictions) == results.metrics.query("site == 'all'")["n"].item() == 104
    assert "Repeat `fedmolar validate`" in cli("report", results.path).err


@pytest.mark.nvflare
def test_a_job_folder_names_the_command_that_renews_it(tmp_path):
    job = shutil.copytree(RELEASE_2 / "job", tmp_path / "job")
    simulator = Command("simulator", job, module="nvflare.cli", cwd=tmp_path)
    assert "`fedmolar jobs`" in simulator.process.communicate(timeout=600)[0]
