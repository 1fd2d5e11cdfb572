"""The example notebook, in a real kernel. It is also the real NVFlare run of `run_study` and of the recipe."""

import nbformat
import pytest
from nbclient import NotebookClient

import fedmolar
from support.commands import REPOSITORY, overrides

pytestmark = pytest.mark.nvflare


def test_the_notebook_runs_and_its_recipe_equals_its_study(tmp_path):
    notebook = nbformat.read(REPOSITORY / "examples" / "study.ipynb", as_version=4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    smaller = overrides(arms=["centralized", "fedavg"], train__rounds=1)
    first.source = first.source.replace("\nstudy = ", f"\nsettings = {smaller!r}\nstudy = ")
    resources = {"metadata": {"path": str(tmp_path)}}
    NotebookClient(notebook, timeout=900, resources=resources, extra_arguments=["--ip=127.0.0.1"]).execute()

    assert "fedavg: round 1/1" in "".join(output.get("text", "") for output in first.outputs)
    study, recipe = (
        fedmolar.open_run(tmp_path / "runs" / "notebook" / name) for name in ("study", "workspaces/fedmolar")
    )
    assert len(study.models) == 2
    assert recipe.predictions["logit"].equals(study.predictions["logit"])
    assert recipe.metrics.equals(study.metrics)
