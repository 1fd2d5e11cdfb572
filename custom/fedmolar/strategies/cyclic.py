"""Cyclical weight transfer (Chang et al., 2018): one model travels from site to site, and nothing is averaged."""

from fedmolar.strategies.base import Strategy


class Cyclic(Strategy):
    description = "Cyclic training passes one model from site to site, in a new order each round."
    sequential = True
