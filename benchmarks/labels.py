"""Triage on other patients, and how many flipped labels `review` finds, from a five-fold `exact` run.

python benchmarks/labels.py RUN FEATURES.npy

The run's images are encoded once, into FEATURES.npy. Heads are then refitted by scikit-learn with the run's median
penalty, and their scores go through the code behind `predict --sensitivity` and `review`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fedmolar.data.splits import assign_splits
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.provenance import kept_snapshot
from fedmolar_analysis.evidence.predictions import read_cases
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.labels import classified
from fedmolar_analysis.results.metrics import performance_of
from fedmolar_analysis.stats.thresholds import wilson_interval

DRAWS = 10


def encode(run, cases):
    from fedmolar.data.images.preprocessing import preprocess
    from fedmolar.data.images.reading import read_image
    from fedmolar.runs.model_files import load_model
    from fedmolar.training.scoring import features

    network, info = load_model(run.model_file)
    return features(network, np.stack([preprocess(read_image(Path(image)), info.image) for image in cases["image"]]))


def scores(trained, tested):
    head = make_pipeline(StandardScaler(), LogisticRegression(C=1 / (penalty * len(trained)), max_iter=1000))
    return head.fit(features[trained.index], trained["label"]).decision_function(features[tested.index])


def cross_validated(cases):
    folds = []
    for fold in range(settings.split.folds):
        split = assign_splits(cases, settings.split, fold)
        held_out = cases.assign(split=split, fold=fold, case=cases.index, model="exact")[split != "train"]
        folds.append(held_out.assign(logit=scores(cases[split == "train"], held_out)))
    return Findings(read_cases(pd.concat(folds, ignore_index=True), settings.analysis, own_run=True)).shown


def triage(rng):
    patients = cases["patient"].unique()
    rest = cases[cases["patient"].isin(rng.choice(patients, len(patients) // 4, replace=False))]
    roc = performance_of(cross_validated(cases.drop(rest.index)), "exact").roc
    threshold, true, _ = roc.reaching(0.95)
    low, high = wilson_interval(true / roc.positives, roc.positives * roc.independent_share)
    called = scores(cases.drop(rest.index), rest) >= threshold
    found = called[rest["label"] == 1].mean()
    return {"sensitivity": found, "specificity": 1 - called[rest["label"] == 0].mean(), "low": low, "high": high}


def flips_found(rng):
    flipped = cases.index.isin(rng.choice(cases.index, round(0.05 * len(cases)), replace=False))
    ranked = classified(cross_validated(cases.assign(label=cases["label"] ^ flipped)), run.read_info().task, "exact")
    top = ranked.nlargest(-(-len(cases) // 10), "doubt")["case"].astype(int)
    return flipped[top].sum() / flipped.sum()


if __name__ == "__main__":
    run, kept = RunFolder(Path(sys.argv[1])), Path(sys.argv[2])
    cases, settings = kept_snapshot(run).cases, run.read_info().settings
    penalty = run.read_table("training/models.csv").query("model == 'exact'")["penalty"].median()
    if not kept.exists():
        np.save(kept, encode(run, cases))
    features = np.load(kept)
    table = pd.DataFrame(triage(np.random.default_rng(draw)) for draw in range(DRAWS))
    print(table.round(3), table.mean().round(3), sep="\n")
    shares = [flips_found(np.random.default_rng(draw)) for draw in range(DRAWS)]
    print(f"Flips in the top tenth: {np.mean(shares):.1%} (from {min(shares):.0%} to {max(shares):.0%})")
