"""The validation figures on the training curves."""

from __future__ import annotations

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from fedmolar.models.networks import POSITIVE_UNIT
from fedmolar.training.step import case_losses


def validation_figures(outputs: torch.Tensor, labels: np.ndarray) -> dict[str, float]:
    """Loss, accuracy at a probability of 0.5, and AUC; without those that these cases cannot give."""
    if not len(labels):
        return {}
    scores = outputs[:, POSITIVE_UNIT].numpy()
    figures = {
        "validation_loss": case_losses(outputs, torch.tensor(labels)).mean().item(),
        "validation_accuracy": float(np.mean((scores >= 0) == labels)),
    }
    if 0 < labels.sum() < len(labels):
        figures["validation_auc"] = float(roc_auc_score(labels, scores))
    return figures
