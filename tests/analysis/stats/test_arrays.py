import re
import subprocess
import sys
from pathlib import Path

import pytest

import fedmolar_analysis as analysis

MANUAL = (Path(__file__).parents[3] / "docs/reference/python-api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("auc", ([0, 2], [1, 2]), "0 or 1"),
        ("auc", ([0, 1], [1]), "2 values"),
        ("auc", ([], []), "one or more"),
        ("auc", ([0, 1], [1, float("nan")]), "position 1"),
        ("auc", ([0, 1], [[1, 2], [2, 1]]), "flat array"),
        ("auc", ([0, 1], [1, 2], ["a", None]), "patients"),
        ("choose_threshold", ([0, 1], [1, 2], "yoden"), "Did you mean youden"),
        ("calibration_metrics", ([0, 1], [-1, 2]), "expit"),
        ("net_benefit", ([0, 1], [0, 1], [1]), "below 1"),
        ("weighted_kappa", ([1, 4], [1, 2], [1, 2]), "categories"),
        ("wilcoxon_test", ([1, 2], ["a", "b"]), "numbers"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(name, arguments, cause):
    with pytest.raises(analysis.InputError, match=cause):
        getattr(analysis, name)(*arguments)


def test_the_manual_names_the_whole_api_and_its_example_prints_what_it_says(capsys):
    assert all(f"`{name}" in MANUAL and getattr(analysis, name) for name in analysis.__all__)
    code, printed = re.search(
        r"```python\n(.*?)```.*?```text\n(.*?)```", MANUAL.partition("## Statistics")[2], re.DOTALL
    ).groups()
    exec(code, {})
    assert capsys.readouterr().out == printed


def test_the_package_loads_only_what_is_used():
    code = """
import sys, fedmolar_analysis.files, fedmolar_analysis.options
assert not {"pandas", "scipy", "matplotlib"} & set(sys.modules)
from fedmolar_analysis import analyze, auc
assert not {"torch", "nvflare", "fedmolar"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
