"""A finished model, as a validation knows it."""

from __future__ import annotations

import numpy as np
from pydantic import BaseModel, ConfigDict

from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import ModelInfo
from fedmolar_analysis.files import safe_name

MOST_MODELS = 10


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # In tables, and of its file wherever one is kept.
    info: ModelInfo
    weights_hash: str

    @property
    def design(self) -> Architecture:
        return self.info.design or Architecture(name=self.info.architecture)

    @property
    def threshold(self) -> float | None:
        """Rounded as logits are, so that a case exactly on it is called as `fedmolar predict` calls it."""
        return None if self.info.threshold is None else float(np.float32(self.info.threshold))

    @property
    def file_name(self) -> str:
        return f"{safe_name(self.name)}.safetensors"
