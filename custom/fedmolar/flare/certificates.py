"""The certificates in a startup kit: whose they are, and when they run out."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.x509.oid import NameOID
from nvflare.tool.cert.fingerprint import cert_fingerprint_sha256, normalize_sha256_fingerprint

from fedmolar.errors import InputError

SITE, SERVER = "client", "server"  # NVFlare's words. Any other role is an administrator's.
_NOTICE = timedelta(days=62)


@dataclass(frozen=True)
class Credentials:
    """The three files by which a kit proves who it is, and knows the others."""

    key: Path
    certificate: Path
    root: Path

    @classmethod
    def of(cls, kit: Path) -> Credentials:
        """Return the files of `kit`, whichever participant's it is."""
        startup = kit / "startup"
        stem = SERVER if (startup / "fed_server.json").exists() else SITE
        return cls(startup / f"{stem}.key", startup / f"{stem}.crt", startup / "rootCA.pem")

    @property
    def role(self) -> str:
        """The role that a new certificate for this kit gets. NVFlare signs no request for a `project_admin`."""
        role = subject(read_certificate(self.certificate), NameOID.UNSTRUCTURED_NAME) or self.certificate.stem
        return "lead" if role == "project_admin" else role


def read_certificate(path: Path) -> x509.Certificate:
    """Return the certificate at `path`."""
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing, or is not a certificate.") from error


def subject(certificate: x509.Certificate, field: x509.ObjectIdentifier = NameOID.COMMON_NAME) -> str:
    """Return one `field` of the name in `certificate`; empty if it has none."""
    return next((str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(field)), "")


def root_fingerprint(path: Path) -> str:
    """Return the fingerprint of the whole root certificate at `path`."""
    return cert_fingerprint_sha256(read_certificate(path))


def parse_fingerprint(text: str) -> str:
    """Return the fingerprint that a person typed as `text`, in NVFlare's spelling."""
    if fingerprint := normalize_sha256_fingerprint(text):
        return fingerprint
    raise InputError(f"{text} is not a SHA-256 fingerprint, which has 64 hexadecimal digits.")


def expiry_warnings(kit: Path) -> list[str]:
    """Return a warning if `kit` has two months or less to go. Raises InputError once it has expired."""
    credentials = Credentials.of(kit)
    own, root = read_certificate(credentials.certificate), read_certificate(credentials.root)
    if root.not_valid_after_utc - own.not_valid_after_utc < _NOTICE:  # No certificate outlasts its root.
        what, remedy = "The federation's root certificate", "The coordinator must run `fedmolar provision` again."
    else:
        what, remedy = f"The certificate of {subject(own)}", "Renew it with `fedmolar keys request` on its kit."
    end, now = min(own.not_valid_after_utc, root.not_valid_after_utc), datetime.now(UTC)
    if end < now:
        raise InputError(f"{what} expired on {end:%Y-%m-%d}. {remedy}")
    return [f"{what} expires on {end:%Y-%m-%d}. {remedy}"] if end - now <= _NOTICE else []
