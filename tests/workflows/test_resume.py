import signal

import pytest
from PIL import Image

from support.commands import Command, flags, run_info

pytestmark = pytest.mark.nvflare
# Between them these arms keep every kind of state: at the server, at sites, and in the optimizer.
STUDY = {
    "arms": ["local", "fedadam", "scaffold", "ditto"],
    "model__name": "support.own_code:tiny_network",
    "federation__keep_optimizer": True,
    "train__average_last": 2,
}


def test_a_run_killed_again_and_again_resumes_to_the_same_bytes(tmp_path, cli):
    unbroken, killed = tmp_path / "unbroken", tmp_path / "killed"
    Command("demo", "--out", unbroken, *flags(**STUDY, run__processes=2)).finish()
    resume = ["demo", "--out", killed, "--resume"]
    for rounds in (1, 8):
        command = Command(*resume, *flags(**STUDY))
        command.wait_for_rounds(killed, rounds)
        command.process.kill()
        command.finish(expected=-signal.SIGKILL)
        assert run_info(killed)["status"] == "running"

    changed = cli(*resume, *flags(**STUDY, train__lr=0.5))
    assert (changed.code, "train.lr was 0.003 and is now 0.5" in changed.err) == (2, True)
    image = next((killed / "cohort").rglob("*.png"))
    original = image.read_bytes()
    Image.open(image).rotate(90).save(image)
    changed = cli(*resume, *flags(**STUDY))
    assert (changed.code, "changed data" in changed.err) == (2, True)
    image.write_bytes(original)

    command = Command(*resume, *flags(**STUDY))
    command.wait_until((killed / "work" / "records" / "complete.json").exists)
    command.process.kill()
    assert "resuming after" in command.finish(expected=-signal.SIGKILL)
    assert ": round " not in Command(*resume, *flags(**STUDY)).finish()
    for name in ("predictions.csv", "training/history.csv", *(f"models/{p.name}" for p in unbroken.glob("models/*"))):
        assert (killed / name).read_bytes() == (unbroken / name).read_bytes(), name
