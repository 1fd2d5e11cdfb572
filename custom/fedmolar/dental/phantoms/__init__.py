"""Synthetic crops for demos, tests and benchmarks. They show that the software works, and nothing about patients."""

from fedmolar.dental.phantoms.cohort import cohort_size, site_names, write_cohort
from fedmolar.dental.phantoms.radiographs import write_radiographs

__all__ = ["cohort_size", "site_names", "write_cohort", "write_radiographs"]
