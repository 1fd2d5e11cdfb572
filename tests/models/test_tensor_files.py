import os

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from fedmolar.models.tensor_files import DamagedFile, load_arrays, load_record, save_arrays

ARRAYS = {"wé\n": np.arange(6, dtype=np.float32).reshape(2, 3).T, "count": np.array(7), "none": np.empty((0, 2))}
RECORD = {"threshold": 0.25, "site": "Århus"}


@pytest.fixture
def path(tmp_path):
    save_arrays(tmp_path / "a.safetensors", ARRAYS, RECORD)
    return tmp_path / "a.safetensors"


def test_the_same_content_gives_the_same_plain_safetensors_file(path):
    first = path.read_bytes()
    for _ in range(12):
        save_arrays(path, dict(reversed(ARRAYS.items())), RECORD)
        assert path.read_bytes() == first
    np.testing.assert_equal([load_file(path), load_arrays(path), load_record(path)], [ARRAYS, ARRAYS, RECORD])


@pytest.mark.parametrize("load", [load_arrays, load_record])
def test_no_changed_byte_and_no_cut_gives_other_content(path, load):
    whole, expected = path.read_bytes(), load(path)
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(DamagedFile) as caught:
            load(path)
        assert caught.value.path == path
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            found = load(path)
        except DamagedFile:
            continue
        np.testing.assert_equal(found, expected)  # Only the checksum's own name was hit.


def test_a_file_without_a_checksum_opens(path):
    save_file({"count": np.array(7)}, path, metadata={"fedmolar": "[1]"})
    assert (load_arrays(path), load_record(path)) == ({"count": 7}, [1])


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660)])
def test_a_file_follows_the_umask(path, umask, mode):
    before = os.umask(umask)
    try:
        save_arrays(path, ARRAYS)
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == mode
