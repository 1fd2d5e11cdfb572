"""A key that never leaves its owner's machine: asking for its certificate, and making or renewing a kit with it."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import astuple
from pathlib import Path
from typing import Any

from cryptography import x509
from nvflare.tool.cert.fingerprint import cert_fingerprint_sha256

from fedmolar.deploy.authority import check_site_names
from fedmolar.deploy.kits import is_signed, set_up_site
from fedmolar.deploy.tools import run_nvflare
from fedmolar.errors import InputError
from fedmolar.flare.certificates import (
    SERVER,
    SITE,
    Credentials,
    key_fingerprint,
    parse_fingerprint,
    read_certificate,
    subject,
)
from fedmolar_analysis.files import claim_folder, write_json

_PENDING = "request"  # The folder in a kit that holds the new key until its certificate is installed.


def is_kit(folder: Path) -> bool:
    return (folder / "startup").is_dir()


def request_certificate(kit: Path, name: str | None, project: str | None) -> tuple[Path, str]:
    """The file to send, and its key's fingerprint. While a request awaits its answer, that one is returned again."""
    pending = kit.resolve() / _PENDING
    if not any(pending.glob("*.request.zip")):
        definition = _renewal(kit, name, project) if is_kit(kit) else _new_site(kit, name, project)
        with tempfile.TemporaryDirectory() as scratch:
            write_json(Path(scratch) / "participant.json", definition)
            run_nvflare("cert", "request", "--participant", Path(scratch) / "participant.json", "--out", pending)
    signing_request = next(pending.glob("*.csr"))
    if name not in (None, signing_request.stem):
        raise InputError(f"{pending} holds a request for {signing_request.stem}. Delete that folder to start again.")
    fingerprint = key_fingerprint(x509.load_pem_x509_csr(signing_request.read_bytes()))
    return signing_request.with_suffix(".request.zip"), fingerprint


def install_certificate(kit: Path, answer: Path, root_fingerprint: str | None) -> None:
    """A new site gets a whole kit. In an existing kit, only the key and the certificates change."""
    kit = kit.resolve()
    if not (kit / _PENDING).is_dir():
        raise InputError(f"{kit} awaits no certificate. `fedmolar keys request` comes first.")
    if root_fingerprint:
        trusted = parse_fingerprint(root_fingerprint)
    elif is_kit(kit):
        trusted = cert_fingerprint_sha256(read_certificate(Credentials.of(kit).root))
    else:
        raise InputError("A new kit needs --fingerprint: that of the federation's root, which the coordinator has.")
    with tempfile.TemporaryDirectory(dir=kit) as scratch:
        where = ("--request-dir", kit / _PENDING, "--workspace", scratch)
        made = Path(run_nvflare("package", answer.resolve(), *where, "--fingerprint", trusted)["output_dir"])
        if is_kit(kit):
            for new, old in zip(astuple(Credentials.of(made)), astuple(Credentials.of(kit)), strict=True):
                new.replace(old)
        else:
            set_up_site(made)
            # `startup` comes last, so that the kit cannot be started without its limits.
            for part in sorted(made.iterdir(), key=lambda part: part.name == "startup"):
                part.replace(kit / part.name)
    shutil.rmtree(kit / _PENDING)


def _new_site(kit: Path, name: str | None, project: str | None) -> dict[str, Any]:
    if not name:
        raise InputError(f"{kit} is no startup kit, so there is nothing to renew. For a new site, give --name.")
    check_site_names([name])
    claim_folder(kit)
    kit.chmod(0o700)
    participant = {"name": name, "type": SITE, "org": name.replace("-", "_")}
    return {"name": project or "fedmolar", "participants": [participant]}


def _renewal(kit: Path, name: str | None, project: str | None) -> dict[str, Any]:
    credentials = Credentials.of(kit)
    certificate = read_certificate(credentials.certificate)
    if name not in (None, subject(certificate)):
        raise InputError(f"{kit} is the kit of {subject(certificate)}. A site named {name} needs a folder of its own.")
    if is_signed(kit):
        raise InputError(f"NVFlare has signed {kit} as a whole, so its certificate cannot be changed.")
    participant: dict[str, Any] = {
        "name": subject(certificate),
        "org": subject(certificate, x509.NameOID.ORGANIZATION_NAME),
        "type": credentials.role,
    }
    if credentials.role == SERVER:
        addresses = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        participant["host_names"] = [str(address.value) for address in addresses]
    elif credentials.role != SITE:
        participant |= {"type": "admin", "role": credentials.role}
    return {"name": project or subject(read_certificate(credentials.root)), "participants": [participant]}
