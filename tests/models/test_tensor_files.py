import errno
import json
import os
import resource

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from fedmolar.models.tensor_files import DamagedFile, load_arrays, load_record, rename_tensors, save_arrays

ARRAYS = {"wé\n": np.arange(6, dtype=np.float32).reshape(2, 3).T, "count": 7, "none": np.empty((0, 2))}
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


@pytest.mark.parametrize("seed", range(5))
def test_safetensors_reads_any_mix_of_types_and_finds_each_array_aligned(path, seed):
    rng, types = np.random.default_rng(seed), ["?", "u1", "i1", "f2", "i2", "u2", ">f4", "i4", "u4", "f8", ">i8", "u8"]
    arrays = {
        str(name): np.array(rng.integers(0, 100, rng.integers(0, 4, rng.integers(3)))).astype(kind)
        for name, kind in zip(rng.permutation(len(types)), types, strict=True)
    }
    save_arrays(path, arrays, "é" * seed)
    length = int.from_bytes(path.read_bytes()[:8], "little")
    header, read = json.loads(path.read_bytes()[8 : 8 + length]), load_file(path)
    np.testing.assert_equal([read, load_arrays(path)], [arrays, arrays])
    for name, array in arrays.items():
        assert (read[name].dtype.name, read[name].shape) == (array.dtype.name, array.shape)
        assert (length + header[name]["data_offsets"][0]) % array.itemsize == 0


@pytest.mark.parametrize("load", [load_arrays, load_record])
def test_no_changed_byte_and_no_cut_gives_other_content(path, load):
    whole, expected = path.read_bytes(), load(path)
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(DamagedFile) as caught:
            load(path)
        assert str(path) in str(caught.value)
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


def test_a_write_that_the_system_refuses_is_an_oserror_and_leaves_the_old_file(path):
    usual, before = resource.getrlimit(resource.RLIMIT_FSIZE), path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, usual[1]))  # As a full disk, but with another number.
    try:
        with pytest.raises(OSError) as raised:
            save_arrays(path, {"large": np.zeros(10_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (raised.value.errno, raised.value.filename) == (errno.EFBIG, str(path))
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_renaming_reaches_prefixed_keys_and_the_record(path):
    save_arrays(path, {"main/a.w/step": np.array(1), "a.w": np.array(2), "a.w2": np.array(3)}, {"all": ["a.w", "a.w2"]})
    rename_tensors(path, {"a.w": "b.w"})
    assert (load_arrays(path), load_record(path)) == (
        {"main/b.w/step": 1, "b.w": 2, "a.w2": 3},
        {"all": ["b.w", "a.w2"]},
    )
