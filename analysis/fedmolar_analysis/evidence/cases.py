"""Moved."""

from fedmolar_analysis.evidence.predictions import Cases  # noqa: F401
from fedmolar_analysis.evidence.samples import CaseSample  # noqa: F401
