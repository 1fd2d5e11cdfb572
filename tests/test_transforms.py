"""The public transforms, in MONAI's own datasets."""

import cv2
import numpy as np
import pytest
import torch
from monai.data import CacheDataset, list_data_collate
from monai.transforms import Compose
from PIL import Image

from fedmolar.errors import InputError
from fedmolar.transforms import Clahe, Clahed, RandAugment, RandAugmentd, ReadImage, ReadImaged

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 80), dtype=np.uint8)


@pytest.fixture
def file(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "crop.png")
    return tmp_path / "crop.png"


def test_reading_and_clahe_give_opencvs_pixels(file):
    expected = cv2.resize(cv2.createCLAHE(3.0, (4, 4)).apply(PIXELS), (32, 32), interpolation=cv2.INTER_AREA) / 255
    clahe = Clahe(size=32, clahe_clip=3, clahe_tiles=4)
    image = Compose([ReadImage(), clahe])(file)
    assert (image.dtype, image.meta["filename_or_obj"]) == (torch.float32, str(file))
    for found in (image, clahe(PIXELS[None]), clahe(torch.tensor(PIXELS[None]))):
        np.testing.assert_allclose(found, expected[None], atol=1e-6)


def test_a_cache_dataset_keeps_the_prepared_image_and_augments_it_afresh_by_the_seed(file):
    def two_epochs(seed):
        keys = ["image", "other"]
        steps = Compose([ReadImaged(keys), Clahed(keys, size=32), RandAugmentd(keys, pad=4)]).set_random_state(seed)
        dataset = CacheDataset([{"image": file, "other": file, "label": 1}], steps, progress=False)
        file.rename(away := file.with_name("away"))
        epochs = [list_data_collate([dataset[0]]) for _ in range(2)]
        away.rename(file)
        assert all(torch.equal(batch["image"], batch["other"]) and batch["label"] == 1 for batch in epochs)
        return torch.cat([batch["image"] for batch in epochs])

    images = two_epochs(0)
    assert images.shape == (2, 1, 32, 32) and not torch.equal(*images)
    assert torch.equal(images, two_epochs(0)) and not torch.equal(images, two_epochs(1))


def test_augmentation_obeys_its_settings():
    image = PIXELS[None, :, :48] / np.float32(255)
    only_flips = RandAugment(flip_probability=1, rotation=0, jitter=0, blur_probability=0)
    np.testing.assert_allclose(only_flips(image), image[..., ::-1], atol=1e-4)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda: Clahe(clip=2), "clahe_clip"),
        (lambda: Clahe()(np.zeros((3, 8, 8))), "grey"),
        (lambda: RandAugment()(np.zeros((1, 48, 80))), "square"),
        (lambda: RandAugment()(PIXELS[None, :, :48]), "Clahe"),
    ],
)
def test_what_they_cannot_take_is_refused(use, words):
    with pytest.raises(InputError, match=words):
        use()
