"""Moved."""

from fedmolar_analysis.evidence.protocol import OperatingPoint, TrainingEvidence, out_of_fold_point  # noqa: F401

operating_point = TrainingEvidence.operating_point
