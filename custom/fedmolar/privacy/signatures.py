"""A site signs its exchange key twice, so that the server cannot put one of its own in that place.

Its kit's key shows that it belongs to the federation. But the coordinator issues the certificates, and has seen the key
of any kit that they made. So the site also *seals* it, with a key that it draws for the study and that never leaves.
That key's public half is the site's *token*, which the hospitals compare as part of their approval code.
"""

from __future__ import annotations

import hashlib
from datetime import UTC, datetime
from typing import cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_private_key
from cryptography.x509.oid import NameOID

_PADDING = padding.PSS(padding.MGF1(SHA256()), padding.PSS.DIGEST_LENGTH)


class NotSigned(ValueError):
    """Its text completes "the key of that site ..."."""


def sign(statement: bytes, key: bytes) -> str:
    """Return the signature of `statement`, in hexadecimal, by a kit's `key` in PEM."""
    return cast(rsa.RSAPrivateKey, load_pem_private_key(key, password=None)).sign(statement, _PADDING, SHA256()).hex()


def verify(statement: bytes, signature: str, certificate: str, site: str, root: bytes) -> str:
    """Check that `site` signed, and return its key's fingerprint.

    Args:
        statement: What was signed.
        signature: As `sign` gave it.
        certificate: The signer's, in PEM.
        site: Whose it must be.
        root: The certificate that must have issued it, in PEM.
    """
    try:
        holder = x509.load_pem_x509_certificate(certificate.encode())
        holder.verify_directly_issued_by(x509.load_pem_x509_certificate(root))
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        raise NotSigned("has no certificate of this federation") from None
    if [name.value for name in holder.subject.get_attributes_for_oid(NameOID.COMMON_NAME)] != [site]:
        raise NotSigned("has another participant's certificate")
    if not holder.not_valid_before_utc <= datetime.now(UTC) <= holder.not_valid_after_utc:
        raise NotSigned("has a certificate that is out of date")
    try:
        cast(rsa.RSAPublicKey, holder.public_key()).verify(bytes.fromhex(signature), statement, _PADDING, SHA256())
    except (ValueError, TypeError, AttributeError, InvalidSignature):
        raise NotSigned("is not signed for this study, with these settings and sites") from None
    return key_fingerprint(holder)


def verify_seal(statement: bytes, seal: str, token: str) -> None:
    """Check that the `seal` on `statement` was made with the key whose public half is `token`."""
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(token)).verify(bytes.fromhex(seal), statement)
    except (ValueError, InvalidSignature):
        raise NotSigned("is not sealed with that site's own key for this study") from None


def key_fingerprint(holder: x509.Certificate | x509.CertificateSigningRequest) -> str:
    """Return in NVFlare's spelling that of the key of `holder`, which a request and its certificate share."""
    encoded = holder.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return f"SHA256:{hashlib.sha256(encoded).digest().hex(':').upper()}"
