import json

import pytest

from fedmolar.flare.kits import kit_weaknesses
from support.commands import REPOSITORY


@pytest.fixture
def kit(cli, tmp_path):
    assert cli("provision", REPOSITORY / "poc" / "project.yml", "--out", tmp_path / "kits").code == 0
    return tmp_path / "kits" / "clinic-a"


def test_a_loosened_kit_is_pointed_out(kit):
    assert kit_weaknesses(kit) == []
    (kit / "local" / "authorization.json").unlink()
    resources = json.loads((kit / "local" / "resources.json").read_text())
    resources["class_allow_list"].append("nvflare.")
    (kit / "local" / "resources.json").write_text(json.dumps(resources))
    found = " ".join(kit_weaknesses(kit))
    assert "class_allow_list" in found and "project_admin the right byoc and shell_commands" in found


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "set `manifest`"), ("manifest: a.csv\nsharng: cases", "Did you mean sharing"), ("manifest: a.csv", "a.csv")],
)
def test_the_site_check_names_what_is_wrong(cli, kit, text, message):
    (kit / "local" / "fedmolar.yaml").write_text(text)
    outcome = cli("site", kit)
    assert (outcome.code, message in outcome.err) == (2, True)
