"""Statistics, figures and the report. The names here are the public API; docs/reference/python-api.md describes them.

They load on first use, because site processes import this package's light modules and have no need of the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedmolar_analysis.analysis import analyze as analyze
    from fedmolar_analysis.errors import InputError as InputError
    from fedmolar_analysis.gradcam import grad_cam as grad_cam
    from fedmolar_analysis.options import AnalysisOptions as AnalysisOptions
    from fedmolar_analysis.stats.arrays import auc as auc
    from fedmolar_analysis.stats.arrays import auc_difference as auc_difference
    from fedmolar_analysis.stats.arrays import calibration_metrics as calibration_metrics
    from fedmolar_analysis.stats.arrays import choose_threshold as choose_threshold
    from fedmolar_analysis.stats.arrays import fit_platt as fit_platt
    from fedmolar_analysis.stats.arrays import net_benefit as net_benefit
    from fedmolar_analysis.stats.arrays import threshold_metrics as threshold_metrics
    from fedmolar_analysis.stats.arrays import weighted_kappa as weighted_kappa
    from fedmolar_analysis.stats.arrays import wilcoxon_test as wilcoxon_test
    from fedmolar_analysis.stats.verdicts import non_inferiority as non_inferiority
    from fedmolar_analysis.stats.verdicts import superiority as superiority

_MODULES = {
    "analyze": "analysis",
    "InputError": "errors",
    "grad_cam": "gradcam",
    "AnalysisOptions": "options",
    "auc": "stats.arrays",
    "auc_difference": "stats.arrays",
    "calibration_metrics": "stats.arrays",
    "choose_threshold": "stats.arrays",
    "fit_platt": "stats.arrays",
    "net_benefit": "stats.arrays",
    "threshold_metrics": "stats.arrays",
    "weighted_kappa": "stats.arrays",
    "wilcoxon_test": "stats.arrays",
    "non_inferiority": "stats.verdicts",
    "superiority": "stats.verdicts",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
