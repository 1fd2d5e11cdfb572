"""The study on stock NVFlare: its FedAvg recipe and simulator, with a Client API script."""

import os
from pathlib import Path

import textbook
import torch
from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
from nvflare.recipe import SimEnv
from textbook import SITES, STUDY


def federate() -> textbook.State:
    here = Path(__file__).parent
    os.environ["PYTHONPATH"] = os.pathsep.join([str(here), os.environ.get("PYTHONPATH", "")])
    # All sites compute at once and share the cores. With fewer at once, NVFlare would start a process for every task.
    os.environ["OMP_NUM_THREADS"] = str(max(1, STUDY["cores"] // len(SITES)))
    recipe = FedAvgRecipe(
        name="peer",
        min_clients=len(SITES),
        num_rounds=STUDY["rounds"],
        model={"class_path": "peer_nvflare_client.Network", "args": {}},
        train_script=str(here / "peer_nvflare_client.py"),
    )
    run = recipe.execute(SimEnv(clients=SITES, workspace_root=STUDY["scratch"]))
    saved = torch.load(next(Path(run.get_result()).rglob("FL_global_model.pt")), weights_only=True)["model"]
    return {name.removeprefix("network."): tensor for name, tensor in saved.items()}


if __name__ == "__main__":
    textbook.run_study(federate)
