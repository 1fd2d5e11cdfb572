"""The exact arms over five folds, at a site left out, and beside fine-tuned networks."""

import argparse
import sys
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from fedmolar import open_run
from speed.measure import measure, processor

SPLIT = ["split.folds=5", "split.seed=1"]  # The preset was chosen with split.seed=0.
STUDIES = {
    "preset": ("exact", ["split.fold=all"]),
    "heads": ("exact", ["split.fold=all", "arms=[local,centralized,exact,exact_personal]", "analysis.pictures=false"]),
    "left-out": ("exact", ["split.leave_site_out=true", "arms=[exact,exact_personal]", "analysis.pictures=false"]),
    "fine-tuned": (
        "tuned",
        [
            "arms=[centralized,fedavg,cyclic]",
            "model.name=resnet18",
            "model.weights=hf:timm/resnet18.a1_in1k",
            "image.size=128",
            "analysis.pictures=false",
        ],
    ),
}


def run(manifest: Path, out: Path, config: str, settings: list[str]) -> None:
    command = [sys.executable, "-m", "fedmolar", "run", manifest, "--out", out, "--config", config, "--resume"]
    taken = measure([*command, *(f"--set={setting}" for setting in settings)], out.with_suffix(".log"))
    print(f"{taken.seconds:.0f} s and {taken.peak_gb:.1f} GB on {processor()}")


def place(row: pd.Series) -> str | None:
    """Where a model met a site's cases, if the tables count that meeting."""
    if "without:" in row["variant"]:
        return "left out" if row["variant"].endswith(f"without:{row['site']}") else None
    return "away" if row["model"].startswith("local:") and row["model"] != f"local:{row['site']}" else "home"


def within_site_aucs(test: pd.DataFrame) -> pd.DataFrame:
    """By scikit-learn, in each fold and at each site; then the mean over folds, and last over sites."""
    by_meeting = test.groupby(["variant", "model", "site", "fold"])[["label", "logit"]]
    aucs = by_meeting.apply(lambda cases: roc_auc_score(cases["label"], cases["logit"])).reset_index(name="auc")
    aucs = aucs.assign(arm=aucs["model"].str.partition(":")[0], place=aucs.apply(place, axis=1))
    table = aucs.pivot_table("auc", ["arm", "place"], "site")
    return table.assign(mean=table.mean(axis=1)).round(3)


def show(out: Path) -> None:
    study = open_run(out)
    print(study.table("leaderboard").to_string(index=False))
    predictions = study.predictions
    test = predictions[predictions["split"] == "test"]
    print(within_site_aucs(test).to_string())
    if test["fold"].nunique() > 1:
        print("Fold 0 alone:", within_site_aucs(test[test["fold"] == 0]).to_string(), sep="\n")
    logits = predictions.pivot_table("logit", ["variant", "fold", "case"], "model")
    if {"exact", "centralized"} <= set(logits):
        print(f"exact and centralized differ by at most {(logits['exact'] - logits['centralized']).abs().max():.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--out", type=Path, required=True, help="finished work here is reused, and then not timed")
    parser.add_argument("--set", action="append", default=[], help="as for fedmolar run")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.studies:
        config, settings = STUDIES[name]
        print(f"\n{name}", flush=True)
        run(options.manifest, options.out / name, config, [*SPLIT, *settings, *options.set])
        show(options.out / name)


if __name__ == "__main__":
    main()
