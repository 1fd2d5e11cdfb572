"""The ways a command ends badly."""

from fedmolar_analysis.errors import InputError, suggest

__all__ = ["InputError", "JobAborted", "RunFailed", "RunInterrupted", "is_out_of_memory", "suggest"]
_OUT_OF_MEMORY = (
    "DefaultCPUAllocator: ",
    "std::bad_alloc",
    "Insufficient memory",
    "_STATUS_ALLOC_FAILED",
    "_ALLOCATION_FAILED",
    "CUDA error: out of memory",
    "CUDA driver error: out of memory",
)


class RunFailed(RuntimeError):
    """The input was sound but the run did not finish. The message names the site and the cause."""


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C came once a run folder was under way, so the run can be resumed."""


class JobAborted(RunFailed):
    """NVFlare ended the job, because a person asked or a site's process crashed."""


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` says that memory ran out. Only PyTorch's own GPU allocator has a class for that."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    # An InputError may quote any words, as of a file's name.
    is_librarys = isinstance(error, RuntimeError) or type(error).__module__ == "cv2"
    return is_librarys and any(words in str(error) for words in _OUT_OF_MEMORY)
