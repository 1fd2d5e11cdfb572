"""A site signs its exchange key with its kit's key, so that the server cannot put one of its own in that place."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_private_key
from cryptography.x509.oid import NameOID

_PADDING = padding.PSS(padding.MGF1(SHA256()), padding.PSS.DIGEST_LENGTH)


class NotSigned(ValueError):
    """Its text completes "the key of that site ..."."""


@dataclass(frozen=True)
class Signer:
    """A site's private key, and the certificate that says whose it is."""

    key: rsa.RSAPrivateKey
    certificate: str  # As PEM.

    @classmethod
    def of(cls, key: bytes, certificate: str) -> Signer:
        """Return the signer of a kit's `key` and `certificate`, both as PEM."""
        return cls(cast(rsa.RSAPrivateKey, load_pem_private_key(key, password=None)), certificate)

    @classmethod
    def throwaway(cls, site: str) -> Signer:
        """For the simulator, which has no kits. The certificate vouches for itself."""
        key, now, day = _throwaway_key(), datetime.now(UTC), timedelta(days=1)
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _short(site))])
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        return cls(key, builder.sign(key, SHA256()).public_bytes(Encoding.PEM).decode())

    def sign(self, statement: str) -> str:
        """Return the signature of `statement`, in hexadecimal."""
        return self.key.sign(statement.encode(), _PADDING, SHA256()).hex()


def verify(statement: str, signature: str, certificate: str, site: str, root: str | None) -> str:
    """Check that `site` signed, and return its key's fingerprint. Without a `root`, a throwaway certificate will do."""
    try:
        holder = x509.load_pem_x509_certificate(certificate.encode())
        holder.verify_directly_issued_by(holder if root is None else x509.load_pem_x509_certificate(root.encode()))
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        raise NotSigned("has no certificate of this federation") from None
    names = [name.value for name in holder.subject.get_attributes_for_oid(NameOID.COMMON_NAME)]
    if names != [_short(site) if root is None else site]:
        raise NotSigned("has another participant's certificate")
    if not holder.not_valid_before_utc <= datetime.now(UTC) <= holder.not_valid_after_utc:
        raise NotSigned("has a certificate that is out of date")
    key = cast(rsa.RSAPublicKey, holder.public_key())
    try:
        key.verify(bytes.fromhex(signature), statement.encode(), _PADDING, SHA256())
    except (ValueError, TypeError, AttributeError, InvalidSignature):
        raise NotSigned("is not signed for this study, with these settings and sites") from None
    return fingerprint(key)


def fingerprint(key: CertificatePublicKeyTypes) -> str:
    """In NVFlare's notation."""
    encoded = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return f"SHA256:{hashlib.sha256(encoded).digest().hex(':').upper()}"


def _short(site: str) -> str:
    """A simulated site may have any name, but a certificate's holds 64 bytes."""
    return hashlib.sha256(site.encode()).hexdigest()


@cache
def _throwaway_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)
