"""Synthetic crops for demos, tests and benchmarks. They show that the software works, and nothing about patients."""

from fedmolar.data.phantoms.cohort import site_names, write_cohort

__all__ = ["site_names", "write_cohort"]
