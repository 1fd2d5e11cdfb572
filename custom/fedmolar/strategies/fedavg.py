"""FedAvg (McMahan et al., 2017): w = sum(n_k / n * w_k), with n_k the training cases before upsampling."""

from fedmolar.strategies.base import Strategy


class FedAvg(Strategy):
    description = "FedAvg takes the weighted mean of the sites' weights each round, BatchNorm statistics included."
