import numpy as np
import pytest
import tifffile

from fedmolar.data.images.reading import read_image
from fedmolar.errors import InputError
from image_forms import picture, sample

GREY = picture(0, 20, 28)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
def test_every_sample_type_reads_in_every_layout(tmp_path, dtype):
    scale = 2**24 if dtype == "u4" else 1
    values = ((GREY.astype(int) - (0 if dtype[0] == "u" else 128)) * scale).astype(dtype)
    layouts = [
        (values, {}),
        (values, {"tile": (16, 16), "bigtiff": True}),
        (np.dstack([values] * 3), {"photometric": "rgb"}),
        (np.stack([values] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
        (np.dstack([values, values[::-1]]), {"photometric": "minisblack", "extrasamples": ["unassalpha"]}),
    ]
    for stored, layout in layouts:
        for encoding in ({}, {"byteorder": ">", "compression": "lzw"}):
            tifffile.imwrite(tmp_path / "a.tif", stored, **layout, **encoding)
            np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), values, str((layout, encoding)))


def test_a_thumbnail_after_the_picture_is_passed_over():
    path, expected = sample("tiff-thumbnail")
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("children", [None, 1], ids=["beside", "above"])
def test_a_thumbnail_before_the_picture_is_passed_over(tmp_path, dtype, children):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(GREY[::4, ::4], subfiletype=1, subifds=children)
        file.write(GREY.astype(dtype))
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize("order", [1, -1])
def test_an_unmarked_thumbnail_is_passed_over_but_a_second_picture_is_not(tmp_path, order):
    def write(other):
        with tifffile.TiffWriter(tmp_path / "a.tif") as file:
            for page in [GREY, other][::order]:
                file.write(page)
        return tmp_path / "a.tif"

    np.testing.assert_array_equal(read_image(write(GREY[::3, ::3])), GREY)
    for other in (GREY[1:, 1:], GREY[:, :8]):
        with pytest.raises(InputError, match="2 frames"):
            read_image(write(other))


def test_a_stack_stored_as_channels_is_refused(tmp_path):
    stack = np.stack([GREY.astype("u2")] * 5)
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", planarconfig="separate")
    with pytest.raises(InputError, match="neither grey nor RGB"):
        read_image(tmp_path / "a.tif")
