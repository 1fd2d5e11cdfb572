import re
import shutil

import pytest
from PIL import Image

from fedmolar.errors import InputError, RunFailed
from support.memory import failing_after, run_in_memory

# Between them these arms keep every kind of state: at the server, at sites, and in the optimizer.
STUDY = {
    "arms": ["local", "fedadam", "scaffold", "ditto"],
    "federation__keep_optimizer": True,
    "train__average_last": 2,
    "phantoms__scale": 0.06,
}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    run_in_memory(run, **STUDY)
    return run


def interrupt(run, exchanges):
    with pytest.raises(RunFailed, match="lost its connection"):
        run_in_memory(run, resume=True, before=failing_after(exchanges), **STUDY)


def assert_same(run, unbroken):
    for name in ("predictions.csv", "training/history.csv", *(f"models/{p.name}" for p in unbroken.glob("models/*"))):
        assert (run / name).read_bytes() == (unbroken / name).read_bytes(), name


def test_a_run_broken_again_and_again_resumes_to_the_same_bytes(tmp_path, unbroken):
    for exchanges in (0, 5, 9, 12, 7, 10):
        interrupt(tmp_path, exchanges)
    assert len(run_in_memory(tmp_path, resume=True, **STUDY).exchanges("TrainRound")) < 20  # Of 36.
    assert_same(tmp_path, unbroken)


def test_changed_settings_or_data_are_refused(tmp_path):
    interrupt(tmp_path, 1)
    with pytest.raises(InputError, match=r"train\.lr was 0\.003 and is now 0\.5"):
        run_in_memory(tmp_path, resume=True, **STUDY, train__lr=0.5)
    image = next((tmp_path / "cohort").rglob("*.png"))
    Image.open(image).rotate(90).save(image)
    with pytest.raises(InputError, match="changed data"):
        run_in_memory(tmp_path, resume=True, **STUDY)


@pytest.mark.parametrize("files", ["records/*/checkpoint.safetensors", "initial/*", "sites/cache/*.npy"])
def test_truncated_work_files_are_made_again(tmp_path, unbroken, files):
    interrupt(tmp_path, 15)
    damaged = list((tmp_path / "work").glob(files))
    assert damaged
    for path in damaged:
        path.write_bytes(path.read_bytes()[:-100])
    run_in_memory(tmp_path, resume=True, **STUDY)
    assert_same(tmp_path, unbroken)


def test_truncated_site_state_is_named_with_a_remedy_that_works(tmp_path, unbroken):
    interrupt(tmp_path, 10)
    for path in (tmp_path / "work").glob("sites/work/state/fedadam-*/*/round-*"):
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(RunFailed, match="is damaged") as failure:
        run_in_memory(tmp_path, resume=True, **STUDY)
    shutil.rmtree(tmp_path / re.search(r"Delete (\S+)", str(failure.value))[1])
    run_in_memory(tmp_path, resume=True, **STUDY)
    assert_same(tmp_path, unbroken)
