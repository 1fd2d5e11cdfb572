"""What each strategy asks of a site, on a one-weight problem whose steps can be followed by hand."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

from fedmolar.models.arithmetic import Layout
from fedmolar.settings import load_settings
from fedmolar.strategies import ARMS
from fedmolar.strategies.proximal import proximal_term

LAYOUT = Layout(trainable=("w",), batchnorm=("bn",))


def weights(w, bn=0):
    return {"w": np.float32([w]), "bn": np.float32([bn])}


@dataclass
class OneStepSite:
    """One step of plain descent, at a rate of 0.5, on (w - 10)^2 / 2. Training adds 1 to `bn` unless it is frozen."""

    received: dict
    round: int = 0
    state: dict = field(default_factory=dict)
    extras: dict = field(default_factory=dict)
    reply_extras: dict = field(default_factory=dict)

    def tensors(self, arrays):
        return {"w": torch.tensor(arrays["w"])}

    def fit(self, start, penalty=None, after_step=None, freeze_batchnorm=False, optimizer="main"):
        parameters = {"w": torch.tensor(start["w"], requires_grad=True)}
        ((parameters["w"] - 10).square().sum() / 2 + (penalty(parameters) if penalty else 0)).backward()
        with torch.no_grad():
            parameters["w"] -= 0.5 * parameters["w"].grad
            if after_step:
                after_step(parameters, 0.5)
        return weights(parameters["w"].item(), start["bn"].item() + (not freeze_batchnorm))


def strategy(arm, *overrides):
    return ARMS[arm](load_settings("paper", overrides), LAYOUT)


def test_the_proximal_term_and_its_gradient():
    parameters = {"a": torch.tensor([4.0, 0.0], requires_grad=True), "b": torch.tensor([5.0], requires_grad=True)}
    term = proximal_term(parameters, {"a": torch.tensor([1.0, 0.0]), "b": torch.tensor([1.0])}, mu=0.1)
    term.backward()
    assert term.item() == pytest.approx(0.1 / 2 * (9 + 16))
    assert [*parameters["a"].grad.tolist(), *parameters["b"].grad.tolist()] == pytest.approx([0.3, 0, 0.4])


def test_scaffold_corrects_the_step_and_renews_the_sites_control():
    site = OneStepSite(weights(0), state={"w": np.float32([1])}, extras={"w": np.float32([3])})
    assert strategy("scaffold").train(site)["w"] == 5 - 0.5 * (3 - 1)
    assert site.state["w"] == -10  # With plain descent the control is the gradient.
    assert site.reply_extras["w"] == -11


def test_fedbn_trains_and_scores_with_the_sites_own_batchnorm():
    rule, site = strategy("fedbn"), OneStepSite(weights(0, bn=100), state={"bn": np.float32([7])})
    rule.train(site)
    assert rule.site_model(weights(2, bn=100), site.state) == weights(2, bn=8)
    assert rule.kept_at_site() == ("bn",)


def test_fixbn_freezes_part_way():
    rule = strategy("fixbn", "train.rounds=4", "strategy.freeze_after=0.5")
    assert [rule.train(OneStepSite(weights(0), round))["bn"].item() for round in range(4)] == [1, 1, 0, 0]


def test_fine_tuning_goes_on_from_the_sites_own_weights():
    rule, memory = strategy("finetune", "train.rounds=3", "strategy.finetune_rounds=2"), {}
    assert [rule.is_federated(round) for round in range(3)] == [True, False, False]
    assert [rule.train(OneStepSite(weights(0), round, memory))["w"].item() for round in range(3)] == [5, 5, 7.5]


def test_ditto_sends_the_fedavg_model_and_keeps_one_pulled_towards_it():
    rule, site = strategy("ditto", "strategy.ditto_lambda=1"), OneStepSite(weights(0), state=weights(4))
    assert rule.train(site)["w"] == 5
    assert rule.site_model(weights(0), site.state)["w"] == 4 - 0.5 * ((4 - 10) + 1 * (4 - 0))
