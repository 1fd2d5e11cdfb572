"""The ways a command ends badly."""

from fedmolar_analysis.errors import InputError, suggest

__all__ = ["InputError", "JobAborted", "RunFailed", "RunInterrupted", "suggest"]


class RunFailed(RuntimeError):
    """The input was sound but the run did not finish. The message names the site and the cause."""


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C came once a run folder was under way, so the run can be resumed."""


class JobAborted(RunFailed):
    """NVFlare ended the job, because a person asked or a site's process crashed."""
