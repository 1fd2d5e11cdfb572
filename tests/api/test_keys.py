"""Kits that join and are renewed here are also started, in api/test_submit.py."""

import json
import shutil
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from fedmolar.deploy.authority import run_nvflare
from fedmolar.deploy.kits import kit_weaknesses, provision
from fedmolar.flare.certificates import read_certificate
from support.commands import REPOSITORY
from support.keys import certify, printed

WRONG = "ab" * 32


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("federation")
    project = yaml.safe_load((REPOSITORY / "poc" / "project.yml").read_text())
    project["participants"][0]["host_names"] = ["fl.example.org"]
    provision(project, folder / "kits", folder / "authority")
    return folder


@pytest.fixture(autouse=True)
def workplace(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "Dr O'Brien's study"))


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def refusal(outcome):
    assert outcome.code == 2, outcome.text
    return outcome.err


def test_a_hospital_gets_a_hardened_kit_and_its_key_never_leaves(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    kit, others = tmp_path / "clinic d", contents(Path.cwd() / "kits")
    request, key = printed(cli("keys", "request", kit, "--name", "clinic-d"))
    assert printed(cli("keys", "request", kit, "--name", "clinic-d")) == (request, key)
    request = shutil.copy(request, "received.zip")
    assert "another key" in refusal(cli("keys", "approve", "authority", request, "--fingerprint", WRONG))
    assert "clinic-d" not in cli("keys", "list", "authority").out
    answer, root = printed(cli("keys", "approve", "authority", request, "--fingerprint", key))
    assert "needs --fingerprint" in refusal(cli("keys", "install", kit, answer))
    assert "fingerprint" in refusal(cli("keys", "install", kit, answer, "--fingerprint", WRONG))
    assert cli("keys", "install", kit, answer, "--fingerprint", root).code == 0

    own, issued = contents(kit), contents(Path.cwd() / "kits" / "clinic-a")
    for name in ("resources.json", "authorization.json", "comm_config.json", "fedmolar.yaml"):
        assert own[f"local/{name}"] == issued[f"local/{name}"]
    assert kit_weaknesses(kit) == []
    assert own["startup/fed_client.json"] == issued["startup/fed_client.json"].replace(b"clinic-a", b"clinic-d")
    certificate = read_certificate(kit / "startup" / "client.crt")
    certificate.verify_directly_issued_by(read_certificate(Path.cwd() / "kits/clinic-a/startup/rootCA.pem"))
    assert certificate.public_key() == load_pem_private_key(own["startup/client.key"], None).public_key()

    assert [name for name, content in own.items() if b"PRIVATE KEY" in content] == ["startup/client.key"]
    assert (kit / "startup" / "client.key").stat().st_mode & 0o077 == 0
    for exchanged in (request, answer):
        with zipfile.ZipFile(exchanged) as archive:
            assert not any(b"PRIVATE KEY" in archive.read(name) for name in archive.namelist())
    assert contents(Path.cwd() / "kits") == others and not (tmp_path / "home").exists()
    expires = certificate.not_valid_after_utc.date().isoformat()
    assert ["clinic-d", "client", "until", expires, key] in map(
        str.split, cli("keys", "list", "authority").out.splitlines()
    )


@pytest.mark.parametrize(("name", "stem"), [("clinic-a", "client"), ("server.example.org", "server")])
def test_a_renewal_changes_one_key_and_one_certificate(cli, name, stem):
    kits = Path.cwd() / "kits"
    before = contents(kits)
    after = contents(certify(cli, "authority", kits / name).parent)
    changed = {file for file in before | after if before.get(file) != after.get(file)}
    assert changed == {f"{name}/startup/{stem}.key", f"{name}/startup/{stem}.crt"}
    certificate = read_certificate(kits / name / "startup" / f"{stem}.crt")
    assert (certificate.not_valid_after_utc - datetime.now(UTC)).days == 1094
    assert ("fl.example.org" in str(certificate.extensions)) == (stem == "server")


@pytest.mark.parametrize(
    ("participant", "flags", "message"),
    [
        ({"name": "Clinic-A", "type": "client"}, [], "clinic-a already has a certificate"),
        ({"name": "clinic-d", "type": "client"}, ["--renew"], "no certificate to renew"),
        ({"name": "me@example.org", "type": "admin", "role": "lead"}, [], "role lead, but may only have client"),
        ({"name": "all", "type": "client"}, [], "kept for pooled results"),
    ],
)
def test_a_request_gets_neither_anothers_name_nor_a_higher_role(cli, tmp_path, participant, flags, message):
    (tmp_path / "who.json").write_text(json.dumps({"name": "fedmolar", "participants": [participant | {"org": "a"}]}))
    request = run_nvflare("cert", "request", "-p", tmp_path / "who.json", "--out", tmp_path / "asking")["request_zip"]
    key = json.loads((tmp_path / "asking" / "request.json").read_text())["public_key_sha256"]
    before = contents(tmp_path)
    assert message in refusal(cli("keys", "approve", "authority", request, "--fingerprint", key, *flags))
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["request", "new"], "give --name"),
        (["request", "new", "--name", "clinic d"], "cannot name a site"),
        (["request", "new", "--name", "server"], "own address for the server"),
        (["request", "new", "--name", "clinic-d", "--project", "my/study"], "NVFlare refused"),
        (["request", "kits", "--name", "clinic-d"], "already holds other files"),
        (["request", "kits/clinic-a", "--name", "clinic-d"], "is the kit of clinic-a"),
        (["install", "kits/clinic-a", "a.zip"], "awaits no certificate"),
        (["approve", "kits", "a.zip", "--fingerprint", WRONG], "provision --authority"),
        (["approve", "authority", "a.zip", "--fingerprint", "ab:cd"], "64 hexadecimal digits"),
        (["approve", "authority", "a.zip", "--fingerprint", WRONG], "a.zip"),
    ],
)
def test_a_slip_is_named(cli, arguments, message):
    assert message in refusal(cli("keys", *arguments))
