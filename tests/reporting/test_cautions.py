import numpy as np
import pandas as pd
import pytest

from fedmolar.reporting.cautions import cautions_of
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import load_settings


def divergence(history):
    return " ".join(cautions_of(RunInfo(settings=load_settings()), history))


def history(losses, model="fedavg"):
    columns = {"epoch": range(len(losses)), "train_loss": 0.5, "validation_loss": losses}
    return pd.DataFrame(columns).assign(model=model, variant="default", fold=0, seed=0, site="a")


@pytest.mark.parametrize("losses", [[0.7, 1.8e11, 0.69], [0.7, 8, 45], [0.7, 45, np.nan], [0.7, np.inf]])
def test_a_loss_that_blows_up_is_named_with_its_model(losses):
    text = divergence(pd.concat([history(losses), history([0.7, 0.6], "centralized")], ignore_index=True))
    assert text.startswith("Training diverged for fedavg: ") and "inf" not in text


@pytest.mark.parametrize("losses", [[0.7, 0.4], [60, 0.5], [0.5, 4], [np.nan, np.nan], []])
def test_an_early_spike_overfitting_and_no_history_are_not_divergence(losses):
    assert divergence(history(losses)) == ""
