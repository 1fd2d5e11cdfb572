"""`fedmolar.load_model`."""

from __future__ import annotations

import warnings

import pandas as pd

from fedmolar.api.arguments import AnyPath, Paths, as_path, as_paths
from fedmolar.inference.outputs import cautions
from fedmolar.inference.prediction import list_images, predict_images
from fedmolar.models import model_file
from fedmolar.models.model_file import TrainedModel


class Model:
    """A model file, ready to score images."""

    def __init__(self, trained: TrainedModel) -> None:
        self._trained = trained
        self.classes = trained.info.classes
        self.threshold = trained.info.threshold_probability  # On the scale of `predict`'s probability.

    def __repr__(self) -> str:
        return f"<fedmolar model {self._trained.info.file_name}>"

    def predict(self, images: Paths) -> pd.DataFrame:
        """The table that `fedmolar predict` writes for these files or folders.

        An image that cannot be scored gives a warning, and a row with only `image` and the reason in `note`.
        """
        table = predict_images(self._trained, list_images(as_paths(images)))
        if failed := int(table["logit"].isna().sum()):
            warnings.warn(f"{failed} of {len(table)} images were not scored. The column note says why.", stacklevel=2)
        return table


def load_model(path: AnyPath, *, allow_import: str | None = None) -> Model:
    """A file from a run's models/ folder. One built by code of your own loads only if `allow_import` names it."""
    trained = model_file.load_model(as_path(path), allow_import)
    for caution in cautions(trained.info):
        warnings.warn(caution, stacklevel=2)
    return Model(trained)
