"""Local, federated and pooled training of an image classifier on NVFlare, compared in one report.

These names are the public API (docs/reference/python-api.md). They load on first use, because every command
and site process imports this package, and few of them need PyTorch or NVFlare.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedmolar.api.model import load_model as load_model
    from fedmolar.api.recipe import StudyRecipe as StudyRecipe
    from fedmolar.api.results import open_run as open_run
    from fedmolar.api.run import run_study as run_study
    from fedmolar.api.validate import validate as validate
    from fedmolar.errors import InputError as InputError
    from fedmolar.errors import RunFailed as RunFailed

__version__ = "0.3.0"

_MODULES = {
    "run_study": "api.run",
    "open_run": "api.results",
    "validate": "api.validate",
    "load_model": "api.model",
    "StudyRecipe": "api.recipe",
    "InputError": "errors",
    "RunFailed": "errors",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
