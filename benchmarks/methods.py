"""Every arm that trains a network, on eight phantom sites; then the robust rules with one site's labels flipped."""

import argparse
from pathlib import Path

import pandas as pd

from fedmolar.api.run import simulate_study
from fedmolar.dental.phantoms import write_cohort
from fedmolar.runs.folder import RunFolder
from fedmolar.settings import load_settings
from fedmolar.strategies import ARMS, is_exact
from fedmolar_analysis.sections.leaderboard import readable

FLIPPED_SITE = "site-5"  # The largest.


def leaderboard(manifest: Path, out: Path, arms: list[str]) -> RunFolder:
    settings = load_settings("demo", [f"arms={arms}", "analysis.pictures=false"])
    run = simulate_study([manifest], out, settings, resume=True)
    print(readable(pd.read_csv(run.path / "tables" / "leaderboard.csv")).drop(columns="note").to_string(index=False))
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/methods"), help="finished rounds here are reused")
    out = parser.parse_args().out
    arms = [arm for arm in ARMS if not is_exact(arm)]
    run = leaderboard(write_cohort(out / "cohort", load_settings("demo").phantoms), out / "sound", arms)

    # The same split, and true labels on every test case, so that the two boards can be compared.
    cases = run.read_table("split.csv")[["image", "site", "patient", "label", "split", "source"]]
    flipped = (cases["site"] == FLIPPED_SITE) & (cases["split"] != "test")
    cases.assign(label=cases["label"] ^ flipped.astype(int)).to_csv(out / "flipped.csv", index=False)
    leaderboard(out / "flipped.csv", out / "flipped", ["centralized", "fedavg", "median", "trimmed_mean"])


if __name__ == "__main__":
    main()
