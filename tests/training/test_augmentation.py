"""Each batched transform against the per-image one of MONAI or torchvision."""

import math
from collections import namedtuple

import pytest
import torch
from monai import transforms as per_image
from torchvision.transforms import functional as vision

from fedmolar.settings.schema import AugmentSettings
from fedmolar.training import augmentation as batched
from fedmolar.training.sampling import Draw

Batch = namedtuple("Batch", "images draws")
SETTINGS = AugmentSettings(pad=4, rotation=20, jitter=0.3)


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    return Batch(torch.rand(6, 1, 24, 24, generator=generator), torch.rand(6, len(Draw), generator=generator))


def assert_matches(transform, batch, reference, inner=slice(None), settings=SETTINGS):
    expected = torch.stack([reference(image, draws) for image, draws in zip(batch.images, batch.draws, strict=True)])
    actual = transform(*batch, settings)
    assert actual.shape == expected.shape
    assert (actual - expected)[..., inner, inner].abs().max() < 1e-4


def test_pad(batch):
    assert_matches(batched.reflect_pad, batch, lambda image, _: per_image.BorderPad(4, mode="reflect")(image))


def test_crop(batch):
    assert_matches(batched.center_crop, batch, lambda image, _: per_image.CenterSpatialCrop(16)(image))


def test_flip(batch):
    def reference(image, draws):
        return per_image.Flip(1)(image) if draws[Draw.FLIP] < 0.5 else image

    assert_matches(batched.flip, batch, reference)


def test_rotation(batch):
    def reference(image, draws):
        return per_image.Rotate(-math.radians(20 * (2 * float(draws[Draw.ROTATION]) - 1)))(image)

    assert_matches(batched.rotate_shift_scale, batch, reference, inner=slice(5, -5))


def test_shift_is_a_share_of_the_unpadded_side(batch):
    batch.draws[:, Draw.SHIFT_X], batch.draws[:, Draw.SHIFT_Y] = 1, 0.5
    shift = AugmentSettings(pad=4, rotation=0, shift=0.125)
    assert_matches(batched.rotate_shift_scale, batch, lambda image, _: image.roll(-2, -1), slice(0, -2), shift)


def test_scale(batch):
    def reference(image, draws):
        zoom = 1 + 0.2 * (2 * float(draws[Draw.SCALE]) - 1)
        return vision.affine(image, 0, [0, 0], zoom, [0], vision.InterpolationMode.BILINEAR)

    assert_matches(batched.rotate_shift_scale, batch, reference, slice(4, -4), AugmentSettings(rotation=0, scale=0.2))


def test_jitter(batch):
    def reference(image, draws):
        brightness, contrast = (1 + 0.3 * (2 * float(draws[draw]) - 1) for draw in (Draw.BRIGHTNESS, Draw.CONTRAST))
        return vision.adjust_contrast(vision.adjust_brightness(image, brightness), contrast)

    assert_matches(batched.jitter, batch, reference)


def test_blur(batch):
    def reference(image, draws):
        return vision.gaussian_blur(image, 5, 0.5) if draws[Draw.BLUR] < 0.5 else image

    assert_matches(batched.blur, batch, reference)


def test_an_image_looks_the_same_in_any_batch(batch):
    alone = batched.augmented(batch.images[2:3], batch.draws[2:3], SETTINGS)
    assert torch.allclose(batched.augmented(*batch, SETTINGS)[2:3], alone, atol=1e-6)
    assert alone.shape == (1, 1, 24, 24)
