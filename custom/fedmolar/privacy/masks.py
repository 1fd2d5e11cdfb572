"""The pairwise masks of Bonawitz et al. (2017), without their recovery of a lost party.

Each pair of sites agrees on a secret by X25519, from which HKDF-SHA256 and AES-256-CTR make a stream of integers. One
of the two adds that stream to its values and the other subtracts it. So each message looks uniform, and the masks
cancel in the sum of all. Nobody is ever asked to take a site's masks off, so the paper's second mask is not needed.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedmolar.errors import RunFailed
from fedmolar.models.tensor_files import Arrays
from fedmolar.privacy.fixed_point import FixedPoint, add, subtract

_PIECE = 2**18  # Values in one array of a message. A network's are many, and are masked a piece at a time.


class BadMessage(ValueError):
    """A site's masked values are not of the expected number or type."""


class MasksRemain(RunFailed):
    """The sum lacks a site, or the sites bound their masks to different things."""


def new_key_pair() -> tuple[str, str]:
    """A private exchange key and its public one, in hexadecimal. They come from the operating system, never a seed."""
    key = X25519PrivateKey.generate()
    return key.private_bytes_raw().hex(), key.public_key().public_bytes_raw().hex()


@dataclass(frozen=True)
class Masker:
    """One site's keys, with which it masks what it sends."""

    site: str
    private_key: str
    roster: Mapping[str, str]  # Each site's public key, this one's included.

    def mask(self, values: np.ndarray, form: FixedPoint, binding: str) -> Arrays:
        """Masks cancel only between sites that give the same `binding`. Never use one twice for different values."""
        streams = {peer: self._stream(peer, binding) for peer in self.roster if peer != self.site}
        values = np.append(values, 1.0)  # The sum of these ones shows whether the masks have cancelled.
        pieces = {}
        for name, place in _pieces(len(values)).items():
            piece = pieces[name] = form.encode(values[place], len(self.roster))
            zeros = bytes(piece.nbytes)
            for peer, stream in streams.items():
                apply = add if self.site < peer else subtract
                apply(piece, np.frombuffer(stream.update(zeros), "<u8").reshape(piece.shape))
        return pieces

    def _stream(self, peer: str, binding: str) -> CipherContext:
        own = X25519PrivateKey.from_private_bytes(bytes.fromhex(self.private_key))
        secret = own.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(self.roster[peer])))
        purpose = ["fedmolar mask", binding, sorted([self.site, peer]), sorted(self.roster.items())]
        key = HKDF(SHA256(), length=32, salt=None, info=json.dumps(purpose).encode()).derive(secret)
        return Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()  # One stream a key, so any nonce will do.


class MaskedSum:
    """The server's running total. It is exact, so the order in which messages arrive does not matter."""

    def __init__(self, size: int, form: FixedPoint) -> None:
        self._form, self._places = form, _pieces(size + 1)
        self._total, self._messages = np.zeros((form.words, size + 1), np.uint64), 0

    def add(self, pieces: Mapping[str, np.ndarray]) -> None:
        """Add one site's masked `pieces`. Raises BadMessage if they have another shape or type."""
        expected = {name: (np.dtype(np.uint64), self._total[:, place].shape) for name, place in self._places.items()}
        found = {name: np.asarray(piece) for name, piece in pieces.items()}
        if {name: (piece.dtype, piece.shape) for name, piece in found.items()} != expected:
            raise BadMessage
        for name, place in self._places.items():
            add(self._total[:, place], found[name])
        self._messages += 1

    def reveal(self) -> np.ndarray:
        """Return the sum of the sites' values. Raises MasksRemain unless the masks have cancelled."""
        values = self._form.decode(self._total)
        if values[-1] != self._messages:
            raise MasksRemain(
                "The masks of a secure sum did not cancel, so the sites were not all asked the same. Start a new study."
            )
        return values[:-1]


def flatten(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the values of all `arrays` in one row, in the order of their names."""
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)], dtype=np.float64)


def unflatten(values: np.ndarray, like: Mapping[str, np.ndarray]) -> Arrays:
    """Undo `flatten`: return `values` in the names and shapes of the arrays in `like`."""
    names = sorted(like)
    parts = np.split(values, np.cumsum([like[name].size for name in names])[:-1])
    return {name: part.reshape(like[name].shape) for name, part in zip(names, parts, strict=True)}


def _pieces(size: int) -> dict[str, slice]:
    return {f"masked-{first // _PIECE}": slice(first, first + _PIECE) for first in range(0, size, _PIECE)}
