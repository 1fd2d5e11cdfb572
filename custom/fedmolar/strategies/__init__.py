"""The arms: federated rules on plain arrays. Nothing here imports NVFlare, or needs torch at the server."""

from fedmolar.errors import InputError, suggest
from fedmolar.imports import import_object, is_import_path
from fedmolar.strategies.base import Cyclic, FedAvg, SiteRound, Strategy, Update
from fedmolar.strategies.batchnorm import FedBN, FixBN
from fedmolar.strategies.exact import Exact, ExactPersonal
from fedmolar.strategies.finetune import Centralized, FineTune, Local
from fedmolar.strategies.proximal import Ditto, FedProx
from fedmolar.strategies.robust import Median, TrimmedMean
from fedmolar.strategies.scaffold import Scaffold
from fedmolar.strategies.server_optimizers import FedAdagrad, FedAdam, FedAvgM, FedYogi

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
    """Return the class of `arm`, which is a name in `ARMS` or a user's `module:Class`."""
    if arm in ARMS:
        return ARMS[arm]
    if not is_import_path(arm):
        raise InputError(f"Unknown arm {arm} in arms. {suggest(arm, ARMS)} Your own is named as module:Class.")
    found = import_object(arm)
    if not (isinstance(found, type) and issubclass(found, Strategy)):
        raise InputError(f"The arm {arm} is not a subclass of fedmolar.strategies.Strategy.")
    return found


def is_exact(arm: str) -> bool:
    """Return whether `arm` fits a head from sums."""
    return arm in ARMS and issubclass(ARMS[arm], Exact)


def model_name(arm: str) -> str:
    """Return the name of `arm` in tables and files. For an import path that is the class name, in lower case."""
    return arm.rpartition(":")[2].lower()


def describe(arm: str) -> str:
    """Return one sentence on `arm` for a report, importing no code of the user's."""
    return ARMS[arm].description if arm in ARMS else f"{model_name(arm)} is a strategy of the user's own ({arm})."
