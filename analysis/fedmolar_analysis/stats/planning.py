"""What a test set can show, judged from its size before any model exists."""

from __future__ import annotations

from fedmolar_analysis.stats.estimates import ALPHA, normal_quantile
from fedmolar_analysis.stats.verdicts import POWER


def auc_variance(auc: float, positives: float, negatives: float) -> float:
    """Hanley and McNeil's (1982), for independent cases."""
    two_positives, two_negatives = auc / (2 - auc) - auc**2, 2 * auc**2 / (1 + auc) - auc**2
    spread = auc * (1 - auc) + (positives - 1) * two_positives + (negatives - 1) * two_negatives
    return spread / (positives * negatives)


def detectable_difference(auc: float, correlation: float, positives: float, negatives: float) -> float:
    """The difference between two AUCs on the same cases that a two-sided test at 5% finds with 80% power."""
    variance = 2 * (1 - correlation) * auc_variance(auc, positives, negatives)
    return (normal_quantile(1 - ALPHA / 2) + normal_quantile(POWER)) * variance**0.5
