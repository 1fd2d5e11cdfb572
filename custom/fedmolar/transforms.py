"""Reading, CLAHE and augmentation as MONAI transforms, each with a dictionary twin whose name ends in `d`.

They run the code that a study runs, so `Compose([ReadImage(), Clahe()])` gives the pixels that its networks see.
Images are (1, rows, columns), where MONAI's own readers would put the columns first.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor, PathLike
from monai.data import MetaTensor
from monai.transforms import MapTransform, Randomizable, Transform
from monai.utils import convert_to_dst_type

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.errors import InputError
from fedmolar.settings.loading import validated
from fedmolar.settings.schema import AugmentSettings, ImageSettings
from fedmolar.training.augmentation import augmented
from fedmolar.training.sampling import Draw


class ReadImage(Transform):
    """Reads DICOM, TIFF, PNG, JPEG and the like as one grey channel, as the file asks to be shown."""

    def __call__(self, path: PathLike) -> MetaTensor:
        """Return the image at `path`, in float32 and in its own range."""
        pixels = read_image(Path(path)).astype(np.float32)
        return MetaTensor(torch.from_numpy(pixels[None]), meta={"filename_or_obj": str(path)})


class Clahe(Transform):
    """Scales a grey image into 8 bits, applies CLAHE and resizes it. The `settings` are a study's under `image`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = validated(ImageSettings, settings)

    def __call__(self, image: NdarrayOrTensor) -> NdarrayOrTensor:
        """Return an `image` of any range as (1, size, size) in [0, 1]."""
        if image.ndim != 3 or len(image) != 1:
            raise InputError(f"Clahe takes a grey image of shape (1, rows, columns), not {tuple(image.shape)}.")
        levels = preprocess(torch.as_tensor(image)[0].numpy(force=True), self.settings)
        return convert_to_dst_type(levels[None] / np.float32(255), image, torch.float32)[0]


class RandAugment(Randomizable, Transform):
    """The paper's flip, rotation, jitter and blur. The `settings` are a study's under `augment`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = validated(AugmentSettings, settings)

    def __call__(self, image: NdarrayOrTensor) -> NdarrayOrTensor:
        """Return a randomly changed copy of an `image` as `Clahe` gives it."""
        pixels = torch.as_tensor(image, dtype=torch.float32).as_subclass(torch.Tensor)
        if pixels.shape != (1, pixels.shape[-1], pixels.shape[-1]) or pixels.min() < 0 or pixels.max() > 1:
            raise InputError("RandAugment takes a square grey image in [0, 1]. Put Clahe before it.")
        draws = pixels.new_tensor(self.R.random_sample((1, len(Draw))))
        return convert_to_dst_type(augmented(pixels[None], draws, self.settings)[0], image, torch.float32)[0]


class _Twin(MapTransform):
    """Applies its `kind` of transform, made with the `settings`, to the entries `keys` of a dictionary."""

    kind: ClassVar[Any]

    def __init__(self, keys: KeysCollection, allow_missing_keys: bool = False, **settings: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = self.kind(**settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """Return a copy of `data` with its entries transformed."""
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}


class ReadImaged(_Twin):
    """`ReadImage` for the `keys` of a dictionary."""

    kind = ReadImage


class Clahed(_Twin):
    """`Clahe` for the `keys` of a dictionary."""

    kind = Clahe


class RandAugmentd(Randomizable, _Twin):
    """`RandAugment` for the `keys` of a dictionary, which are all changed alike."""

    kind = RandAugment

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """Return a copy of `data` with its entries changed."""
        seed = self.R.randint(2**31)
        return {**data, **{key: self.transform.set_random_state(seed)(data[key]) for key in self.key_iterator(data)}}
