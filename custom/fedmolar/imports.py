"""Imports that need care: a user's own code, named as `module:attribute`, and the libraries that are slow to load."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from fedmolar.errors import InputError
from fedmolar.progress import phase

HUGGING_FACE, TIMM = "hf:", "timm:"


def is_import_path(name: str) -> bool:
    """Return whether `name` is a user's code. A published network's name has a colon too."""
    return ":" in name and not name.startswith((HUGGING_FACE, TIMM))


def import_object(path: str) -> Any:
    """Return what `path`, as `module:attribute`, names, or raise InputError."""
    module, _, attribute = path.partition(":")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"Cannot import {path}: {error}. Install it, or put its folder on PYTHONPATH.") from error


@contextmanager
def slow_imports() -> Iterator[None]:
    """Surround large imports, such as torch, which otherwise spend a fifth of their time in the garbage collector."""
    known = len(sys.modules)
    gc.disable()
    try:
        with phase("Loading libraries"):
            yield
    finally:
        if len(sys.modules) > known:
            gc.freeze()  # Modules live for ever, so later collections need not look at them either.
        gc.enable()
