"""The privacy that Gaussian noise gives, from dp-accounting's exact formula.

A sum that one patient can move by at most 1, with noise of deviation sigma, has the *cost* 1 / sigma². Several such
sums together are exactly as private as one whose cost is their total. So costs are added up, and never epsilons.
"""

from __future__ import annotations

from functools import cache


@cache
def cost_of(epsilon: float, delta: float) -> float:
    """Return the greatest cost that is (`epsilon`, `delta`)-private."""
    from dp_accounting import gaussian_mechanism  # Imported here because most studies never need it.

    return float(gaussian_mechanism.get_sigma_gaussian(epsilon, delta)) ** -2


def epsilon_of(cost: float, delta: float) -> float:
    """Return the least epsilon that a total `cost` has at this `delta`."""
    from dp_accounting import gaussian_mechanism

    return float(gaussian_mechanism.get_epsilon_gaussian(cost**-0.5, delta)) if cost else 0.0


def cost_against_one(cost: float, sites: int) -> float:
    """Where `sites` share the noise, and one of them tells the server its part."""
    return cost * sites / (sites - 1)
