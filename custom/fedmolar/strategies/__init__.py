"""The arms: one file for each rule, on plain arrays. Nothing here imports NVFlare, or needs torch at the server."""

from fedmolar.errors import InputError, suggest
from fedmolar.imports import import_object, is_import_path
from fedmolar.strategies.alone import Centralized, Local
from fedmolar.strategies.base import SiteRound, Strategy, Update
from fedmolar.strategies.cyclic import Cyclic
from fedmolar.strategies.ditto import Ditto
from fedmolar.strategies.exact import Exact, ExactPersonal
from fedmolar.strategies.fedadagrad import FedAdagrad
from fedmolar.strategies.fedadam import FedAdam
from fedmolar.strategies.fedavg import FedAvg
from fedmolar.strategies.fedavgm import FedAvgM
from fedmolar.strategies.fedbn import FedBN
from fedmolar.strategies.fedprox import FedProx
from fedmolar.strategies.fedyogi import FedYogi
from fedmolar.strategies.finetune import FineTune
from fedmolar.strategies.fixbn import FixBN
from fedmolar.strategies.median import Median
from fedmolar.strategies.scaffold import Scaffold
from fedmolar.strategies.trimmed_mean import TrimmedMean

__all__ = ["SiteRound", "Strategy", "Update"]

LOCAL, CENTRALIZED, EXACT = "local", "centralized", "exact"
ARMS: dict[str, type[Strategy]] = {
    LOCAL: Local,
    CENTRALIZED: Centralized,
    "fedavg": FedAvg,
    "fedprox": FedProx,
    "fedavgm": FedAvgM,
    "fedadam": FedAdam,
    "fedyogi": FedYogi,
    "fedadagrad": FedAdagrad,
    "scaffold": Scaffold,
    "cyclic": Cyclic,
    "median": Median,
    "trimmed_mean": TrimmedMean,
    "fedbn": FedBN,
    "fixbn": FixBN,
    "finetune": FineTune,
    "ditto": Ditto,
    EXACT: Exact,
    "exact_personal": ExactPersonal,
}


def strategy_class(arm: str) -> type[Strategy]:
    if arm in ARMS:
        return ARMS[arm]
    if not is_import_path(arm):
        raise InputError(f"Unknown arm {arm} in arms. {suggest(arm, ARMS)} Your own is named as module:Class.")
    found = import_object(arm)
    if not (isinstance(found, type) and issubclass(found, Strategy)):
        raise InputError(f"The arm {arm} is not a subclass of fedmolar.strategies.Strategy.")
    return found


def is_exact(arm: str) -> bool:
    return arm in ARMS and issubclass(ARMS[arm], Exact)


def model_name(arm: str) -> str:
    """An arm's name in tables and files. For an import path that is the class name, in lower case."""
    return arm.rpartition(":")[2].lower()


def describe(arm: str) -> str:
    """One sentence for a report, which imports no code of the user's."""
    return ARMS[arm].description if arm in ARMS else f"{model_name(arm)} is a strategy of the user's own ({arm})."
