"""Moved to `model_files`."""

from fedmolar.runs.model_files import Reuse, origin_of_weights, reuse_of_images

__all__ = ["Reuse", "origin_of_weights", "reuse_of_images"]
