"""A user's own code, named as `module:attribute`."""

from importlib import import_module
from typing import Any

from fedmolar.errors import InputError


def is_import_path(name: str) -> bool:
    return ":" in name


def import_object(path: str) -> Any:
    module, _, attribute = path.partition(":")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"Cannot import {path}: {error}. Install it, or put its folder on PYTHONPATH.") from error
