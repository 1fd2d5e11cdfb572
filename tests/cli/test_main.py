import re
import subprocess
import sys


def test_help_lists_every_command_once_by_what_a_person_is_doing(cli):
    _, *parts = re.split(r"\n(Preparing data|Studying|Using a model|Real sites):\n", cli("--help").out)
    groups = {title: re.findall(r"^  (\S+)", text, re.M) for title, text in zip(parts[::2], parts[1::2], strict=True)}
    assert groups["Using a model"] == ["predict", "validate", "export"]
    assert [len(names) for names in groups.values()] == [8, 6, 3, 6]


def test_help_and_usage_errors_load_no_large_library():
    code = (
        "import sys, fedmolar.cli.main; print({'numpy', 'pandas', 'pydantic', 'torch', 'nvflare'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
