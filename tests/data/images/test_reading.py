import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from fedmolar.data.images.reading import find_files, is_image, looks_uncropped, read_image
from fedmolar.errors import InputError
from image_forms import FORMS, picture


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_picture(tmp_path, name):
    FORMS[name](tmp_path / name, picture())
    image = read_image(tmp_path / name).astype(float)
    lossy = name.lower().endswith((".jpg", ".jpeg", "jpeg.dcm"))
    np.testing.assert_allclose((image - image.min()) / np.ptp(image) * 255, picture(), atol=4 if lossy else 0.5)
    assert is_image(tmp_path / name)


@pytest.mark.parametrize(
    "name",
    [
        "L.png",
        "L.tif",
        "L.bmp",
        "upright.JPG",
        "12-bit-colour.png",
        "8-bit.dcm",
        "rle.dcm",
        "double.tif",
        "12-bit.jpg",
        "12-bit-colour.jp2",
        "12-bit.tif",
    ],
)
@pytest.mark.filterwarnings("ignore:End of file")
def test_half_a_file_is_refused(tmp_path, name):
    path = tmp_path / name
    FORMS[name](path, picture())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read_image(path)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.mkdir(), "not a file"),
        (lambda path: path.touch(), "it is empty"),
        (lambda path: path.write_text("image,label"), "not a whole PNG"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS pointer"),
        (lambda path: path.write_text("<!DOCTYPE html>"), "web page"),
        (lambda path: path.write_bytes(b"\0\0\0\x18ftypheic"), "HEIC"),
        (lambda path: path.write_bytes(b"II*\0\x08\0"), "TIFF header is cut short"),
        (lambda path: Image.fromarray(np.full((4, 4), np.nan, np.float32)).save(path), "NaN"),
        (
            lambda path: Image.new("L", (4, 4)).save(path, save_all=True, append_images=[Image.new("L", (4, 4))]),
            "2 frames",
        ),
    ],
)
def test_the_cause_is_named(tmp_path, make, cause):
    make(tmp_path / "a.tif")
    with pytest.raises(InputError, match=rf"a\.tif.*{cause}"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("side", [9_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header_alone(tmp_path, side):
    path = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="limit of 64,000,000"):
        read_image(path)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_orientation_is_applied_once(tmp_path, name, dtype, orientation):
    stored = Image.fromarray(picture(0, 6, 9).astype(dtype))
    stored.getexif()[0x0112] = orientation
    stored.save(tmp_path / name, exif=stored.getexif())
    np.testing.assert_array_equal(read_image(tmp_path / name), ImageOps.exif_transpose(stored))


@pytest.mark.parametrize(
    "metadata", [{"icc_profile": bytes(2_000_000)}, {"exif": b"Exif\0\0\0\x08\0\x02\x01\x12\0\x03"}]
)
def test_odd_metadata_does_not_cost_the_picture(tmp_path, metadata):
    Image.fromarray(picture()).save(tmp_path / "a.png", **metadata)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), picture())


def test_pixels_that_fail_their_checksum_are_refused(tmp_path):
    Image.fromarray(picture()).save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[content.index(b"IEND") - 5] ^= 1
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["upright.JPG", "12-bit.jpg"])
def test_a_jpeg_may_be_padded(tmp_path, name):
    path = tmp_path / name
    FORMS[name](path, picture())
    expected = read_image(path)
    path.write_bytes(path.read_bytes() + bytes(999))
    np.testing.assert_array_equal(read_image(path), expected)


def test_files_are_found_once_and_hidden_ones_not_at_all(tmp_path):
    for name in ("b/2.png", "a.png", ".hidden.png", "__MACOSX/3.png", ".git/4.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    (tmp_path / "c").symlink_to(tmp_path / "b")
    assert find_files(tmp_path) == [tmp_path / "a.png", tmp_path / "b/2.png"]


def test_only_a_large_wide_image_looks_uncropped():
    shapes = [(840, 1615), (512, 1024), (256, 256), (72, 130), (900, 1100)]
    assert [looks_uncropped(np.empty(shape)) for shape in shapes] == [True, True, False, False, False]
