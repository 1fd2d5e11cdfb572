"""Every random draw derives from a tuple such as (seed, site, epoch), never from a shared stream."""

import hashlib
import json

import numpy as np


def derive_seed(*parts: int | str) -> int:
    """Return a 63-bit seed for these `parts` that is the same in every process and on every machine."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8], "big") >> 1


def generator(*parts: int | str) -> np.random.Generator:
    """Return NumPy's generator for the seed that these `parts` give."""
    return np.random.default_rng(derive_seed(*parts))
