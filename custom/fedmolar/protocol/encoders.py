"""The name by which the server and the sites know a frozen encoder, so that it has to travel only once."""

from __future__ import annotations

from fedmolar.data.fingerprint import arrays_hash, digest
from fedmolar.models.architecture import Architecture
from fedmolar.models.tensor_files import Arrays


def encoder_id(architecture: Architecture, weights: Arrays) -> str:
    encoder = {name: array for name, array in weights.items() if not name.startswith("head.")}
    return digest([architecture.model_dump(mode="json"), arrays_hash(encoder)])
