"""The kits and the authority's folder of version 0.2.0."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pkgutil import resolve_name

import pytest

from fedmolar.deploy.kits import kit_weaknesses, site_name
from fedmolar.flare.certificates import Credentials, read_certificate
from fedmolar.privacy.signatures import key_fingerprint
from support.commands import RELEASE_2
from support.keys import certify


@pytest.fixture
def kits(tmp_path):
    return shutil.copytree(RELEASE_2 / "kits", tmp_path / "kits")


def files(kit):
    return {path.relative_to(kit): path.read_bytes() for path in kit.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("name", ["localhost", "site-1"])
def test_every_class_that_a_kit_names_exists(name):
    paths = re.findall(r'"(fedmolar\.[\w.]+)"', (RELEASE_2 / "kits" / name / "local/resources.json").read_text())
    assert paths and all(isinstance(resolve_name(path), type) for path in paths)


def test_a_sites_kit_needs_no_change(kits):
    assert (site_name(kits / "site-1"), kit_weaknesses(kits / "site-1")) == ("site-1", [])


def test_the_register_lists_the_kits_keys(cli):
    listed = cli("keys", "list", RELEASE_2 / "authority").out
    for kit in (RELEASE_2 / "kits").iterdir():
        assert key_fingerprint(read_certificate(Credentials.of(kit).certificate)) in listed


def test_a_site_is_added_and_another_renewed_while_the_rest_keep_their_keys(cli, kits, tmp_path):
    authority, before = shutil.copytree(RELEASE_2 / "authority", tmp_path / "authority"), files(kits)
    root = read_certificate(authority / "rootCA.pem")
    if not root.not_valid_before_utc < datetime.now(UTC) < root.not_valid_after_utc - timedelta(days=1):
        pytest.skip("The stored root can sign only during its ten years.")
    for kit in (certify(cli, authority, tmp_path / "new", "site-9"), certify(cli, authority, kits / "site-1")):
        read_certificate(Credentials.of(kit).certificate).verify_directly_issued_by(root)
        assert kit.stat().st_mode & 0o777 == authority.stat().st_mode & 0o777 == 0o700
    changed = {file.as_posix() for file, content in files(kits).items() if content != before.get(file)}
    assert changed == {"site-1/startup/client.key", "site-1/startup/client.crt"}
