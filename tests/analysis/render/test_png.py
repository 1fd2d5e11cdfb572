import io

import numpy as np
import pytest
from PIL import Image

from fedmolar_analysis.render.png import to_png


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (64, 5)])
def test_pillow_reads_back_every_pixel_and_the_resolution(shape):
    rgba = np.random.default_rng(0).integers(256, size=(*shape, 4), dtype=np.uint8)
    png = to_png(rgba, 300)
    Image.open(io.BytesIO(png)).verify()  # The checksums.
    read = Image.open(io.BytesIO(png))
    assert np.array_equal(read, rgba[..., :3]) and read.info["dpi"] == pytest.approx((300, 300), abs=0.01)
