"""A study that grows."""

import shutil

import pytest

import fedmolar
from fedmolar.errors import InputError, RunFailed
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from support.commands import run_info
from support.memory import failing_after, run_in_memory

SMALL = {"phantoms__scale": 0.08, "train__rounds": 1, "arms": ["local", "fedavg"]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    run_in_memory(run, **SMALL)
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def trained(federation):
    trainings = (exchange.request["training"] for exchange in federation.exchanges("TrainRound"))
    return {(each["arm"], each["variant"], each["fold"], each["seed"]) for each in trainings}


def contents(run, *patterns):
    return {path.relative_to(run): path.read_bytes() for pattern in patterns for path in run.glob(pattern)}


RESULTS = ("predictions.csv", "models/*", "training/history.csv", "training/updates.csv")


@pytest.mark.parametrize(
    "growth",
    [
        {"arms": ["cyclic", "local", "fedavg"], "seeds": [0, 1]},
        {"split__fold": [0, 2], "variants": {"default": {}, "slow": {"arms": ["fedavg"], "train.lr": 0.001}}},
    ],
)
def test_a_grown_run_equals_one_that_began_so_and_trained_nothing_twice(run, tmp_path, growth):
    whole = run_in_memory(tmp_path / "whole", **SMALL | growth)
    grown = run_in_memory(run, resume=True, **SMALL | growth)
    assert trained(grown) == trained(whole) - {("local", "default", 0, 0), ("fedavg", "default", 0, 0)}
    assert contents(run, *RESULTS) == contents(tmp_path / "whole", *RESULTS)
    assert run_info(run)["rounds_done"] == run_info(tmp_path / "whole")["rounds_total"]


@pytest.mark.usefixtures("undrawn")
def test_the_declared_arm_leads_even_when_an_added_one_ranks_higher(tmp_path):
    settings = SMALL | {"arms": ["fedadam"], "strategy__adaptive_lr": 1e-9, "train__rounds": 4}  # It learns nothing.
    run_in_memory(tmp_path, **settings)
    run_in_memory(tmp_path, resume=True, report=True, **settings | {"arms": ["cyclic", "fedadam"], "seeds": [0, 1]})
    findings = RunData.read(RunFolder(tmp_path)).findings
    assert (findings.ranked[0].arm, findings.hypotheses.arm) == ("cyclic", "fedadam")
    page = (tmp_path / "report.html").read_text()
    assert "after its results were seen: the arm cyclic and the seed 1." in page
    assert "the arm cyclic and the seed 1." in " ".join(fedmolar.open_run(tmp_path).cautions)
    assert "cyclic did best on validation data. The answer stays about fedadam" in page


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"arms": ["fedavg", "cyclic"]}, "the arm local is gone"),
        ({"seeds": [1]}, "the seed 0 is gone"),
        ({"split__fold": 1}, "fold 0 is gone"),
        ({"variants": {"slow": {}}}, "list it as `default: {}`"),
        ({"variants": {"default": {"train.lr": 0.5}}}, "train.lr was 0.003 and is now 0.5"),
    ],
)
def test_anything_but_an_addition_is_refused_and_touches_nothing(run, finished, change, words):
    with pytest.raises(InputError) as refusal:
        run_in_memory(run, resume=True, **SMALL | change)
    assert words in str(refusal.value)
    assert contents(run, "run.json", *RESULTS) == contents(finished, "run.json", *RESULTS)


@pytest.mark.parametrize("during_the_report", [False, True])
def test_an_addition_that_cannot_finish_can_be_given_up(run, finished, monkeypatch, during_the_report):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("fedmolar.reporting.build.build_report", interrupt)
    with pytest.raises((RunFailed, KeyboardInterrupt)):
        before = None if during_the_report else failing_after(8)
        run_in_memory(run, resume=True, report=True, before=before, **SMALL | {"seeds": [0, 1]})
    if during_the_report:
        kept = shutil.copy(
            run / "models" / "fedavg-default-fold0-seed1.safetensors", run / "models" / "mine.safetensors"
        )
    assert trained(run_in_memory(run, resume=True, **SMALL)) == set()
    if during_the_report:
        kept.unlink()  # The user's copy has stayed.
    assert contents(run, *RESULTS) == contents(finished, *RESULTS)
    assert (run_info(run)["status"], run_info(run)["stages"]) == ("complete", [])


def test_a_finished_simulation_that_kept_no_scores_says_why_it_cannot_grow(tmp_path):
    run_in_memory(tmp_path, **SMALL, federation__sharing="summaries")
    with pytest.raises(InputError, match="shared no single cases"):
        run_in_memory(tmp_path, resume=True, **SMALL, federation__sharing="summaries", seeds=[0, 1])
    assert run_info(tmp_path)["status"] == "complete"
