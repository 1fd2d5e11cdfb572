"""One round of FedAvg at a provisioned site whose link is throttled, on loopback. Run it with PYTHONPATH=tests."""

import argparse
import time
from pathlib import Path

from fedmolar.api.submit import submit_study
from fedmolar.deploy.loopback import LoopbackFederation
from fedmolar.progress import showing
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from support.relay import relayed

STUDY = ["arms=[fedavg]", "train.rounds=1", "model.weights=none", "image.size=64", "analysis.pictures=false"]
UNATTENDED = {"require_approval": False, "allow_unbounded": True, "share_local_models": True, "min_cases": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--mbit", type=float, default=1.5, help="Mbit/s, each way.")
    parser.add_argument("--model", default="resnet34")
    parser.add_argument("--timeout", type=int, default=120, help="federation.timeout, well below a transfer's time.")
    options = parser.parse_args()
    chosen = [f"model.name={options.model}", f"federation.timeout={options.timeout}"]
    settings, policy = load_settings("paper", [*STUDY, *chosen]), {"threads": 1, "device": "cpu"} | UNATTENDED
    with (
        relayed("site-1", options.mbit * 1e6) as links,
        LoopbackFederation(options.out, PhantomSettings(sites=1, scale=0.3), policy) as federation,
    ):
        federation.start()
        start, carried = time.monotonic(), links["site-1"].carried

        def show(text: str) -> None:
            moved = ", ".join(f"{count / 1e6:.0f} MB {way}" for way, count in carried.items())
            print(f"{time.monotonic() - start:5.0f} s, {moved}: {text}", flush=True)

        with showing():
            run = submit_study(federation.kits.admins[0], options.out / "run", settings)
        show(f"The run is {run.read_info().status}.")


if __name__ == "__main__":
    main()
