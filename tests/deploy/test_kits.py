import json
import shutil
import socket
import subprocess

import pytest
import yaml

from fedmolar.deploy.kits import kit_weaknesses, provision
from fedmolar.settings.schema import MAX_SITES
from support.commands import REPOSITORY

PROJECT = REPOSITORY / "poc" / "project.yml"


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    return provision(yaml.safe_load(PROJECT.read_text()), tmp_path_factory.mktemp("kits"))


@pytest.fixture
def kit(issued, tmp_path):
    return shutil.copytree(issued.sites[0], tmp_path / "clinic-a")


def test_a_loosened_kit_is_pointed_out(kit):
    assert kit_weaknesses(kit) == []
    (kit / "local" / "authorization.json").unlink()
    resources = json.loads((kit / "local" / "resources.json").read_text())
    resources["class_allow_list"].append("nvflare.")
    (kit / "local" / "resources.json").write_text(json.dumps(resources))
    found = " ".join(kit_weaknesses(kit))
    assert "class_allow_list" in found and "project_admin the right byoc and shell_commands and operate" in found


@pytest.mark.parametrize(
    ("rights", "named"),
    [
        ({"view": "any", "operate": "any", "byoc": "none"}, "operate"),
        ({"operate": "none", "restart": "o:site"}, "restart"),
        (["o:site"], "byoc and shell_commands and operate"),
        ("none", None),
    ],
)
def test_a_right_to_operate_the_site_is_pointed_out(kit, rights, named):
    (kit / "local" / "authorization.json").write_text(json.dumps({"permissions": {"lead": rights}}))
    found = [weakness.partition(". ")[0] for weakness in kit_weaknesses(kit)]
    assert found == ([f"local/authorization.json gives the role lead the right {named}"] if named else [])


def test_a_kit_that_would_connect_in_the_clear_is_pointed_out(kit):
    config = kit / "startup" / "fed_client.json"
    config.write_text(config.read_text().replace("mtls", "clear"))
    assert kit_weaknesses(kit) == ["connection_security in startup/fed_client.json is clear, and should be mtls."]


def test_the_start_scripts_work_in_a_folder_with_a_space(issued, tmp_path):
    for kit in (issued.server, issued.sites[0]):
        startup = shutil.copytree(kit, tmp_path / "my kits" / kit.name) / "startup"
        (startup / "sub_start.sh").write_text("echo started")
        assert subprocess.check_output([startup / "start.sh"], text=True) == "started\n"


def test_kits_are_their_owners_alone(issued):
    assert {folder.stat().st_mode & 0o777 for folder in (issued.server.parent, issued.server, *issued.sites)} == {0o700}


def test_submit_names_the_port_at_which_no_server_answers(issued, cli, tmp_path):
    kit = shutil.copytree(issued.admins[0], tmp_path / "kit")
    config = json.loads((kit / "startup/fed_admin.json").read_text())
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        config["admin"] |= {"host": "127.0.0.1", "port": deaf.getsockname()[1]}
        (kit / "startup/fed_admin.json").write_text(json.dumps(config))
        outcome = cli("submit", kit, "--out", tmp_path / "run", "--config", "demo")
    assert outcome.code == 1 and f"nothing answers at 127.0.0.1:{config['admin']['port']}" in outcome.err


def test_a_server_takes_as_many_sites_as_the_docs_say_and_a_larger_project_is_refused(issued, cli, tmp_path):
    limit = json.loads((issued.server / "local" / "resources.json").read_text())["servers"][0]["max_num_clients"]
    assert f"up to {limit} sites" in (REPOSITORY / "docs/how-to/coordinator.md").read_text()
    project = yaml.safe_load(PROJECT.read_text())
    project["participants"] += [{"name": f"site-{n}", "type": "client", "org": "a"} for n in range(MAX_SITES - 2)]
    (tmp_path / "project.yml").write_text(yaml.safe_dump(project))
    outcome = cli("provision", tmp_path / "project.yml", "--out", tmp_path / "kits")
    assert (outcome.code, f"257 sites; the limit is {limit}" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "set `manifest`"), ("manifest: a.csv\nsharng: cases", "Did you mean sharing"), ("manifest: a.csv", "a.csv")],
)
def test_the_site_check_names_what_is_wrong(cli, kit, text, message):
    (kit / "local" / "fedmolar.yaml").write_text(text)
    outcome = cli("site", kit)
    assert (outcome.code, message in outcome.err) == (2, True)
