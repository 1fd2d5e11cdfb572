"""The coordinator's root key, kept so that sites can be added and certificates renewed without new kits for all."""

from __future__ import annotations

import json
import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cryptography import x509
from nvflare.lighter.entity import Project
from nvflare.lighter.utils import load_private_key_file

from fedmolar.errors import InputError, RunFailed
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
from fedmolar.processes import describe_exit
from fedmolar.settings.schema import MAX_SITES
from fedmolar_analysis.files import atomic, read_json, write_json
from fedmolar_analysis.folders import holding, mark
from fedmolar_analysis.roles import POOLED

AUTHORITY = "authority"  # The mark of its folder.


@dataclass(frozen=True)
class Issued:
    """One line of the authority's register."""

    name: str
    role: str
    expires: str
    fingerprint: str  # Of its key.

    @classmethod
    def of(cls, certificate: x509.Certificate, role: str) -> Issued:
        """Return the line for `certificate`, whose holder has this `role`."""
        expires = certificate.not_valid_after_utc.date().isoformat()
        return cls(subject(certificate), role, expires, key_fingerprint(certificate))


class Authority:
    """A folder that `nvflare cert` also accepts, with the server's address and a register of what was issued."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._root, self._profile = self.folder / "rootCA.pem", self.folder / "profile.json"
        self._register = self.folder / "issued.json"

    @property
    def fingerprint(self) -> str:
        """That of the root certificate, which a new site is told by another way."""
        return root_fingerprint(self._root)

    def create_for(self, project: Project) -> None:
        """Make a root key in the folder, which the caller holds, and have the kits of `project` signed with it."""
        write_json(self._profile, {"name": project.name})
        run_nvflare("cert", "init", "--profile", self._profile, "--output-dir", self.folder)
        project.serialized_root_cert = self._root.read_bytes()
        project.root_private_key = load_private_key_file(str(self.folder / "rootCA.key"))

    def record_kits(self, server: Path, others: list[Path]) -> None:
        """Register the kits of the `server` and the `others`, and the address that later kits will connect to."""
        write_json(self._profile, _profile(read_json(server / "startup" / "fed_server.json")["servers"][0]))
        holders = map(Credentials.of, [server, *others])
        write_json(self._register, [asdict(Issued.of(read_certificate(its.certificate), its.role)) for its in holders])

    def issued(self) -> list[Issued]:
        """Return the register, oldest first. A renewed certificate is listed too: it stays valid until it expires."""
        if not self._register.exists():
            raise InputError(f"{self.folder} is not a folder that `fedmolar provision --authority` made.")
        return [Issued(**entry) for entry in read_json(self._register)]

    def approve(self, request: Path, fingerprint: str, renew: bool, days: int) -> tuple[Issued, Path]:
        """Sign a request.

        Args:
            request: The zip file that a participant sent.
            fingerprint: That of its key, as its owner told it by another way.
            renew: Whether the name already has a certificate.
            days: How long the new one lasts.

        Returns:
            What was issued, and the answer, which lies beside the request.
        """
        self.issued()
        mark(self.folder, AUTHORITY)  # Its register has just shown that it is ours.
        with (
            holding(self.folder, AUTHORITY, reopen=True, private=True),
            tempfile.TemporaryDirectory(dir=self.folder) as scratch,
        ):
            earlier, fingerprint = self.issued(), parse_fingerprint(fingerprint)
            signed = Path(scratch) / "signed.zip"
            where = ("--ca-dir", self.folder, "--profile", self._profile, "--out", signed)
            report = run_nvflare("cert", "approve", request.resolve(), *where, "--valid-days", days)
            # The checks read the certificate itself, and so do not rest on what the request says of itself.
            with zipfile.ZipFile(signed) as archive:
                certificate = x509.load_pem_x509_certificate(archive.read(f"{report['name']}.crt"))
            issued = Issued.of(certificate, subject(certificate, x509.NameOID.UNSTRUCTURED_NAME))
            if issued.fingerprint != fingerprint:
                raise InputError(f"{request} is for another key than the one with that fingerprint. Do not approve it.")
            _check_holder(issued, earlier, renew)
            answer = request.with_name(f"{issued.name}-{issued.expires}.signed.zip")
            with atomic(answer) as partial:
                shutil.copyfile(signed, partial)
            write_json(self._register, [asdict(entry) for entry in [*earlier, issued]])
        return issued, answer


def check_site_names(names: list[str]) -> None:
    """Raise InputError unless `names` can be the sites of one federation."""
    if len(names) > MAX_SITES:
        raise InputError(f"The project names {len(names):,} sites; the limit is {MAX_SITES}.")
    if len({name.casefold() for name in names}) < len(names):
        raise InputError("Two sites' names differ only in letter case, so some disks would give them one kit.")
    if POOLED in names:
        raise InputError(f"The site name {POOLED} is kept for pooled results. Choose another.")
    if SERVER in names:
        raise InputError(f"The site name {SERVER} is NVFlare's own address for the server. Choose another.")
    if odd := [name for name in names if not re.fullmatch(r"[A-Za-z0-9_-]+", name)]:
        raise InputError(f"{odd[0]} cannot name a site. Use only the letters a to z, digits and hyphens.")


def _check_holder(new: Issued, earlier: list[Issued], renew: bool) -> None:
    """Whoever holds a name's certificate is that participant, so neither a name nor a role is given away unasked."""
    namesake = next((entry for entry in earlier if entry.name.lower() == new.name.lower()), None)
    if namesake and not renew:
        raise InputError(f"{namesake.name} already has a certificate. If this request is its own, add --renew.")
    if renew and not (namesake and namesake.name == new.name):
        raise InputError(f"{new.name} has no certificate to renew.")
    expected = namesake.role if namesake else SITE
    if new.role != expected:
        raise InputError(f"The request of {new.name} asks for the role {new.role}, but may only have {expected}.")
    check_site_names(list({entry.name for entry in [*earlier, new] if entry.role == SITE}))


def _profile(server: dict[str, Any]) -> dict[str, Any]:
    host, _, port = server["service"]["target"].rpartition(":")
    return {
        "name": server["name"],
        "scheme": server["service"]["scheme"],
        "connection_security": server["connection_security"],
        "server": {"host": host, "fed_learn_port": int(port), "admin_port": server["admin_port"]},
    }


def run_nvflare(*arguments: str | Path | int) -> dict[str, Any]:
    """Run `nvflare` with these `arguments`, and return what it reports.

    Its records in the home folder are dropped: they would list refused requests too.
    """
    command = [sys.executable, "-m", "nvflare.cli", *map(str, arguments), "--output", "json"]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        ended = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    try:
        report = json.loads(ended.stdout)
    except ValueError:
        raise RunFailed(f"`nvflare {arguments[0]}` {describe_exit(ended.returncode)}:\n{ended.stderr}") from None
    if ended.returncode:
        raise InputError(f"NVFlare refused: {report['message']}")
    return report["data"]
