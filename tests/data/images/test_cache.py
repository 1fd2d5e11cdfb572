import contextlib
import errno
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from fedmolar.data.fingerprint import file_hash
from fedmolar.data.images.cache import ImageStack, cached_images
from fedmolar.data.images.reading import ChangedImage
from fedmolar.settings.schema import ImageSettings

SETTINGS = ImageSettings(size=32)


def save(path, seed):
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (40, 50), dtype=np.uint8)).save(path)
    return str(path)


def decodes(files, settings, folder):
    ticks = []
    cached_images(files, list(map(file_hash, files)), settings, folder / "cache", lambda: ticks.append(1))
    return len(ticks)


def test_the_key_is_content_and_settings(tmp_path):
    files = [save(tmp_path / f"{seed}.png", seed) for seed in range(3)]
    assert decodes(files, SETTINGS, tmp_path) == 3
    assert decodes([save(tmp_path / "renamed.png", 0), *files[1:]], SETTINGS, tmp_path) == 0
    assert decodes(files, ImageSettings(size=32, clahe_clip=3), tmp_path) == 3
    save(files[0], 9)
    assert decodes(files, SETTINGS, tmp_path) == 3


def test_only_the_checked_bytes_are_used(tmp_path):
    files = [save(tmp_path / f"{seed}.png", seed) for seed in range(3)]
    hashes = list(map(file_hash, files))
    checked = cached_images(files, hashes, SETTINGS, tmp_path / "cache")
    save(files[1], 9)
    (tmp_path / "2.png").unlink()
    np.testing.assert_array_equal(cached_images(files, hashes, SETTINGS, tmp_path / "cache"), checked)
    with pytest.raises(ChangedImage, match=r"1\.png has changed"):
        cached_images(files, hashes, SETTINGS, tmp_path / "other")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:1000] + bytes(16_384) + content[17_384:],
        lambda content: bytes(64) + content[64:],
        lambda content: content[:-1],
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: bytes(4),
        lambda content: b"",
    ],
)
def test_a_damaged_cache_is_built_again(tmp_path, damage):
    files, settings = [save(tmp_path / f"{seed}.png", seed) for seed in range(2)], ImageSettings(size=128)
    decodes(files, settings, tmp_path)
    (cache,) = (tmp_path / "cache").glob("*.npy")
    whole = cache.read_bytes()
    cache.write_bytes(damage(whole))
    assert decodes(files, settings, tmp_path) == 2
    assert cache.read_bytes() == whole


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_with_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("fedmolar.data.images.cache.atomic", lambda path: contextlib.nullcontext(Path("/dev/full")))
    with pytest.raises(OSError, match=re.escape(f"{tmp_path / 'cache'}: disk full")) as failure:
        decodes([save(tmp_path / "0.png", 0)], SETTINGS, tmp_path)
    assert failure.value.errno == errno.ENOSPC


def test_an_interrupted_cache_is_never_read(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    files = [save(tmp_path / f"{seed}.png", seed) for seed in range(3)]
    with pytest.raises(KeyboardInterrupt):
        cached_images(files, list(map(file_hash, files)), SETTINGS, tmp_path / "cache", interrupt)
    assert decodes(files, SETTINGS, tmp_path) == 3


def test_streamed_and_resident_images_are_the_same():
    first, second = (np.arange(start, start + 3, dtype=np.uint8).reshape(3, 1, 1) for start in (0, 10))
    stack = ImageStack([(first, np.array([0, 2])), (second, np.array([1]))])
    assert stack[torch.tensor([2, 1])].flatten().tolist() == [11, 2]
    stack.make_resident(torch.device("cpu"))
    assert stack[torch.tensor([2, 1])].flatten().tolist() == [11, 2]
