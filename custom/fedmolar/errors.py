"""The two ways a command ends badly."""

from fedmolar_analysis.errors import InputError, suggest

__all__ = ["InputError", "RunFailed", "suggest"]


class RunFailed(RuntimeError):
    """The input was sound but the run did not finish. The message names the site and the cause."""
