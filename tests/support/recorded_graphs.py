"""What a CUDA graph does, on a CPU: capturing changes nothing, and a replay runs no Python and knows only addresses.

It shows whether a graph is reused when it may be. Whether CUDA can capture the step, only a GPU can show.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.before = [], {}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        for storage in (tensor.untyped_storage() for tensor in tensors_in((args, kwargs))):
            self.before.setdefault(storage.data_ptr(), (storage, storage.clone()))
        result = function(*args, **kwargs or {})
        if not function.is_view:
            self.calls.append((function, args, kwargs or {}, tensors_in(result)))
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, results in self.calls:
            for old, new in zip(results, tensors_in(function(*args, **kwargs)), strict=True):
                old.copy_(new)


def record(work):
    recording = Recording()
    try:
        with torch.random.fork_rng(devices=[]), recording:
            return work(), recording.replay
    finally:
        for storage, content in recording.before.values():
            storage.copy_(content)
