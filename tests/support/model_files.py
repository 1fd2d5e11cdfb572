"""Model files as a run's models/ folder holds them."""

from fedmolar.models.model_file import write_model


def save_model(folder, weights, info):
    """Write a model file into `folder` under the name that `info` gives, and return its path."""
    write_model(folder / info.file_name, weights, info)
    return folder / info.file_name
