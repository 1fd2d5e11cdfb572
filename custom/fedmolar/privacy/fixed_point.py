"""Real numbers as integers modulo 2^64 or 2^128, where a uniform mask hides a value completely and sums are exact.

Integers are arrays of uint64 with one row for each word, the least significant first.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LOW_BITS = 62  # Of a low word's 64, so that rounding cannot overflow it.


class OutOfRange(ValueError):
    """A value is NaN or infinite, or so large that the sum could wrap around."""


@dataclass(frozen=True)
class FixedPoint:
    """A form of numbers: how many 64-bit words each takes, and where the point lies."""

    words: int  # 1 or 2.
    fraction_bits: int  # Of the top word.

    def limit(self, parties: int) -> float:
        """The size that each of so many parties' values must stay below."""
        return 2.0 ** (62 - self.fraction_bits) / parties

    def encode(self, values: np.ndarray, parties: int) -> np.ndarray:
        """Return `values` as integers. Raises OutOfRange if a sum over so many `parties` could wrap around."""
        if not (np.abs(values) < self.limit(parties)).all():
            raise OutOfRange
        scaled = values * np.float64(2**self.fraction_bits)
        whole = np.rint(scaled)
        top = whole.astype(np.int64)
        if self.words == 1:
            return top.view(np.uint64)[None]
        low = np.rint((scaled - whole) * 2.0**_LOW_BITS).astype(np.int64)
        return np.stack([low << (64 - _LOW_BITS), top - (low < 0)]).view(np.uint64)

    def decode(self, integers: np.ndarray) -> np.ndarray:
        """Return the real numbers that `integers`, or a sum of them, stand for."""
        signed = integers.view(np.int64)
        if self.words == 1:
            return signed[0] / 2.0**self.fraction_bits
        low, top = signed
        return (top + (low < 0) + low / 2.0**64) / 2.0**self.fraction_bits


WHOLE_NUMBERS = FixedPoint(words=1, fraction_bits=0)
WEIGHTS = FixedPoint(words=1, fraction_bits=24)
# L-BFGS compares losses that differ in float64's last digits, which one word has no room for.
CASE_SUMS = FixedPoint(words=2, fraction_bits=16)


def add(total: np.ndarray, term: np.ndarray) -> None:
    """In place."""
    total += term
    if len(total) == 2:
        total[1] += total[0] < term[0]


def subtract(total: np.ndarray, term: np.ndarray) -> None:
    """In place."""
    if len(total) == 2:
        total[1] -= total[0] < term[0]
    total -= term
