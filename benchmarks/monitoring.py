"""How often monitoring flags a faulty site, and how often a sound one.

Each seed draws its own eight phantom sites and trains FedAvg twice at demo size: as drawn, which is the control, and
with one site's labels flipped. Which site that is moves on with the seed.
"""

import argparse
from pathlib import Path

import pandas as pd

from fedmolar.api.run import simulate_study
from fedmolar.dental.phantoms import site_names, write_cohort
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from fedmolar_analysis.results.monitoring import flag_sites, round_signals


def write_faulty_cohort(folder: Path, phantoms: PhantomSettings, flip: str | None) -> Path:
    manifest = write_cohort(folder, phantoms)
    cases = pd.read_csv(manifest, dtype=str)
    cases["label"] = ((cases["label"] != "1") ^ (cases["site"] == flip)).astype(int)
    cases.to_csv(manifest, index=False)
    return manifest


def trial(out: Path, seed: int, faulty: bool) -> list[dict[str, object]]:
    overrides = ["arms=[fedavg]", f"seeds=[{seed}]", f"phantoms.seed={seed}", "analysis.pictures=false"]
    settings = load_settings("demo", overrides)
    sites = site_names(settings.phantoms)
    flip = sites[seed % 8] if faulty else None
    folder = out / f"seed-{seed}-{'faulty' if faulty else 'control'}"
    manifest = write_faulty_cohort(folder / "cohort", settings.phantoms, flip)
    run = simulate_study([manifest], folder / "run", settings, resume=True)
    flags = flag_sites(round_signals(run.read_table("training/history.csv"), run.read_table("training/updates.csv")))
    print(folder.name, f"flipped: {flip}", *flags.items(), sep="\n  ")
    sound = "sound, beside a faulty site" if faulty else "sound, in the control"
    return [{"site is": "flipped labels" if site == flip else sound, "flagged": site in flags} for site in sites]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/monitoring"), help="finished runs here are reused")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12, 13, 14], help="0 to 3 shaped the rule")
    arguments = parser.parse_args()
    rows = [row for seed in arguments.seeds for faulty in (True, False) for row in trial(arguments.out, seed, faulty)]
    print(pd.DataFrame(rows).groupby("site is")["flagged"].agg(flagged="sum", of="size"))


if __name__ == "__main__":
    main()
