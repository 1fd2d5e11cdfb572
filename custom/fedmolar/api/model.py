"""`fedmolar.load_model`."""

from __future__ import annotations

import warnings

import pandas as pd

from fedmolar.api.arguments import AnyPath, Paths, as_path, as_paths
from fedmolar.errors import InputError
from fedmolar.inference.outputs import cautions
from fedmolar.inference.prediction import list_images, predict_images, unreadable
from fedmolar.models import model_file
from fedmolar.models.model_file import TrainedModel
from fedmolar.training.hardware import choose_device


class Model:
    """A model file, ready to score images."""

    def __init__(self, trained: TrainedModel) -> None:
        self._trained = trained
        self.classes = trained.info.classes
        self.threshold = trained.info.threshold_probability  # On the scale of `predict`'s probability.

    def __repr__(self) -> str:
        return f"<fedmolar model {self._trained.info.file_name}>"

    def predict(self, images: Paths, *, locator: AnyPath | None = None, recipe: str | None = None) -> pd.DataFrame:
        """The table that `fedmolar predict` writes for these files or folders: crops or, with `locator`, radiographs.

        An image that cannot be scored gives a warning, and a row with only `image` and the reason in `note`.
        """
        paths = list_images(as_paths(images))
        if locator is not None:
            from fedmolar.inference.radiographs import RadiographPredictor

            predictor = RadiographPredictor(self._trained, as_path(locator), recipe)
            if predictor.guess:
                warnings.warn(predictor.guess, stacklevel=2)
            table = predictor.predict(paths)
        elif recipe:
            raise InputError("A recipe is for cutting whole radiographs. Give a locator too.")
        else:
            table = predict_images(self._trained, paths)
        if failed := int(unreadable(table).sum()):
            warnings.warn(f"{failed} of {len(paths)} images were not scored. The column note says why.", stacklevel=2)
        return table


def load_model(path: AnyPath, *, allow_import: str | None = None, device: str = "auto") -> Model:
    """A file from a run's models/ folder. One built by code of your own loads only if `allow_import` names it."""
    said: list[str] = []
    trained = model_file.load_model(as_path(path), allow_import, choose_device(device, said.append))
    for caution in [*said, *cautions(trained.info)]:
        warnings.warn(caution, stacklevel=2)
    return Model(trained)
