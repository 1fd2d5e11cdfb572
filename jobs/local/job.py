"""Run this job in NVFlare's simulator, on your own images if you name a manifest, and write its report."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from nvflare.recipe import SimEnv

import fedmolar

JOB = Path(__file__).resolve().parent


def main() -> None:
    study = json.loads((JOB / "app" / "config" / "study.json").read_text(encoding="utf-8"))
    changes = study["settings"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest", nargs="+", default=study.get("manifests"), help="the table of your cases")
    parser.add_argument("--config", default=changes.pop("extends"), help="a preset, or a YAML file of settings")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting")
    parser.add_argument("--clients", type=int, default=1, help="processes, each of which stands in for any site")
    parser.add_argument("--workspace", type=Path, default=Path("runs"), help="gets a new folder for this run")
    arguments = parser.parse_args()

    settings = [f"{key}={json.dumps(value)}" for key, value in changes.items()] + arguments.set
    recipe = fedmolar.StudyRecipe(arguments.manifest, config=arguments.config, settings=settings, name=JOB.name)
    arguments.workspace.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="job-", dir=arguments.workspace.resolve())  # The simulator wipes its workspace.
    run = recipe.execute(SimEnv(num_clients=arguments.clients, workspace_root=folder))
    print("Report:", fedmolar.open_run(run.get_result()).report)


if __name__ == "__main__":
    try:
        main()
    except (fedmolar.InputError, fedmolar.RunFailed) as error:
        sys.exit(str(error))
