"""What only NVFlare's simulator can show: real processes, replies in any order, TensorBoard, kills and faults."""

import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fedmolar.runs.folder import RunFolder
from support.commands import Command, flags, logits, run_info, table
from support.memory import TINY_NETWORK, run_in_memory

pytestmark = pytest.mark.nvflare
SITES = ["site-1", "site-2", "site-3"]
STUDY = {"arms": ["local", "centralized", "fedavg", "support.own_code:Staggered"], "model__name": TINY_NETWORK}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Killed once, then resumed with another number of processes."""
    out = tmp_path_factory.mktemp("a run {ü}") / "run"
    command = Command("demo", "--out", out, *flags(**STUDY))
    command.wait_for_rounds(out, 1)
    command.process.kill()
    command.finish(expected=-signal.SIGKILL)
    assert run_info(out)["status"] == "running"
    output = Command("demo", "--out", out, "--resume", *flags(**STUDY, run__processes=2)).finish()
    (out.parent / "output.txt").write_text(output)
    return out


def test_the_run_folder_is_whole(run):
    info = run_info(run)
    assert (info["status"], info["rounds_done"], info["rounds_total"]) == ("complete", 18, 18)
    assert (run / "report.html").exists() and not any(path.is_dir() for path in (run / "work").iterdir())
    assert {path.suffix for path in (run / "models").iterdir()} == {".safetensors"}


def test_progress_and_results_are_printed(run):
    output = (run.parent / "output.txt").read_text()
    for words in ("data are phantoms", "resuming after", "staggered: round 3/3, site site-2", " left", "AUC"):
        assert words in output


def test_neither_nvflare_nor_the_kill_changes_a_byte(run, tmp_path):
    run_in_memory(tmp_path, **STUDY | {"arms": STUDY["arms"][:3]})
    for path in (tmp_path / "models").iterdir():
        assert (run / "models" / path.name).read_bytes() == path.read_bytes()


def test_the_order_of_replies_changes_nothing(run):
    assert logits(run, "staggered").equals(logits(run, "fedavg"))


@pytest.mark.parametrize("name", [*(f"{arm}/{site}" for arm in ("staggered", "local") for site in SITES)])
def test_curves_reach_tensorboard_for_each_arm_and_site(run, name):
    events = EventAccumulator(str(run / "tensorboard" / name)).Reload()
    arm, site = name.split("/")
    history = table(run, "training/history.csv").query(f"site == '{site}'")
    history = history[history["model"].str.partition(":")[0] == arm]
    for tag in ("train_loss", "validation_loss", "validation_accuracy"):
        streamed = {event.step: event.value for event in events.Scalars(tag)}
        assert [streamed[epoch] for epoch in (1, 2, 3)] == pytest.approx(history[tag].tolist())
    assert ({"update_norm", "cosine_to_aggregate"} <= set(events.Tags()["scalars"])) == (arm == "staggered")


def test_a_finished_run_is_never_overwritten(run, cli):
    before = (run / "predictions.csv").stat().st_mtime_ns
    outcome = cli("demo", "--out", run)
    assert (outcome.code, "already holds a run" in outcome.err) == (2, True)
    assert "already complete" in cli("demo", "--out", run, "--resume", *flags(**STUDY)).out
    assert (run / "predictions.csv").stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("arm", "cause", "settings"),
    [
        ("Dies", "lost its process, which was ended by SIGKILL", {}),
        ("Hangs", "no sign of life for 30 s", {"federation__timeout": 30}),
    ],
)
def test_a_faulty_site_fails_the_run_and_is_named(tmp_path, arm, cause, settings):
    """Stock NVFlare exits 0 or hangs."""
    # NVFlare splits paths at spaces, and fails in a TMPDIR too long for a socket. Either way no round would be done.
    temporary = tmp_path / ("my temporary files" + "_" * 60)
    temporary.mkdir()
    arguments = flags(arms=[f"support.own_code:{arm}"], model__name=TINY_NETWORK, **settings)
    output = Command("demo", "--out", tmp_path / "run", *arguments, TMPDIR=temporary).finish(expected=1)
    info = RunFolder(tmp_path / "run").read_info()
    assert (info.status, info.rounds_done) == ("failed", 1)
    assert info.error.startswith("Site site-2 ") and cause in info.error
    assert info.error in output and "Traceback" not in output
