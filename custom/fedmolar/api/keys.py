"""`fedmolar keys request` and `install`: a participant's own key, and the certificate for it."""

from __future__ import annotations

import shutil
import tempfile
from contextlib import AbstractContextManager
from dataclasses import astuple
from pathlib import Path
from typing import Any

from cryptography import x509

from fedmolar.deploy.authority import check_site_names, run_nvflare
from fedmolar.deploy.kits import is_signed, set_up_site
from fedmolar.errors import InputError
from fedmolar.flare.certificates import (
    SERVER,
    SITE,
    Credentials,
    parse_fingerprint,
    read_certificate,
    root_fingerprint,
    subject,
)
from fedmolar.privacy.signatures import key_fingerprint
from fedmolar_analysis.files import write_json
from fedmolar_analysis.folders import holding, mark

_PENDING = "request"  # The folder in a kit that holds the new key until its certificate is installed.


def request_certificate(kit: Path, name: str | None, project: str | None) -> tuple[Path, str]:
    """Make a key that never leaves this machine. While a request awaits its answer, that one is returned again.

    Args:
        kit: A kit to renew, or the folder that will become a new site's.
        name: A new site's name.
        project: The project's name, if it is not the usual one.

    Returns:
        The file to send to the coordinator, and the key's fingerprint.
    """
    pending = kit.resolve() / _PENDING
    if not _awaits_answer(kit):
        definition = _renewal(kit, name, project) if _is_kit(kit) else _new_site(kit, name, project)
        with _holding(kit), tempfile.TemporaryDirectory() as scratch:
            write_json(Path(scratch) / "participant.json", definition)
            run_nvflare("cert", "request", "--participant", Path(scratch) / "participant.json", "--out", pending)
    signing_request = next(pending.glob("*.csr"))
    if name not in (None, signing_request.stem):
        raise InputError(f"{pending} holds a request for {signing_request.stem}. Delete that folder to start again.")
    fingerprint = key_fingerprint(x509.load_pem_x509_csr(signing_request.read_bytes()))
    return signing_request.with_suffix(".request.zip"), fingerprint


def install_certificate(kit: Path, answer: Path, fingerprint: str | None) -> bool:
    """Give a new site its whole kit. In an existing kit, only the key and the certificates change.

    Args:
        kit: The folder that `request_certificate` was given.
        answer: The signed zip from the coordinator.
        fingerprint: The root's. An existing kit trusts its own root without it.

    Returns:
        Whether it was an existing kit.
    """
    kit, renewal = kit.resolve(), _is_kit(kit)
    if not _awaits_answer(kit):
        raise InputError(f"{kit} awaits no certificate. `fedmolar keys request` comes first.")
    if not (fingerprint or renewal):
        raise InputError("A new kit needs --fingerprint: that of the federation's root, which the coordinator has.")
    trusted = parse_fingerprint(fingerprint) if fingerprint else root_fingerprint(Credentials.of(kit).root)
    with _holding(kit), tempfile.TemporaryDirectory(dir=kit) as scratch:
        where = ("--request-dir", kit / _PENDING, "--workspace", scratch)
        made = Path(run_nvflare("package", answer.resolve(), *where, "--fingerprint", trusted)["output_dir"])
        if renewal:
            for new, old in zip(astuple(Credentials.of(made)), astuple(Credentials.of(kit)), strict=True):
                new.replace(old)
        else:
            set_up_site(made)
            # `startup` comes last, so that the kit cannot be started without its limits.
            for part in sorted(made.iterdir(), key=lambda part: part.name == "startup"):
                part.replace(kit / part.name)
        shutil.rmtree(kit / _PENDING)
    return renewal


def _is_kit(folder: Path) -> bool:
    return (folder / "startup").is_dir()


def _awaits_answer(kit: Path) -> bool:
    return any((kit / _PENDING).glob("*.request.zip"))


def _holding(kit: Path) -> AbstractContextManager[Path]:
    if _is_kit(kit) or _awaits_answer(kit):  # NVFlare made these, and left no mark of ours.
        mark(kit, "kit")
    return holding(kit, "kit", reopen=True, private=True)


def _new_site(kit: Path, name: str | None, project: str | None) -> dict[str, Any]:
    if not name:
        raise InputError(f"{kit} is no startup kit, so there is nothing to renew. For a new site, give --name.")
    check_site_names([name])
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
