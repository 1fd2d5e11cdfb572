"""How often the intervals of a mean AUC over three classes, and of a difference of two, cover the truth.

python benchmarks/classes.py [DRAWS]

Each study has 100 patients with two cases each, mostly of one class, and errors that they and both models share.
"""

import sys

import numpy as np
import pandas as pd

from fedmolar_analysis import AnalysisOptions
from fedmolar_analysis.evidence.predictions import read_run
from fedmolar_analysis.task import Task

SHARES, SKILLS, CASES = (0.5, 0.35, 0.15), {"weaker": 1.0, "stronger": 1.3}, 200


def studies(task, count, cases, seed):
    """The test samples of so many studies."""
    rng, patient = np.random.default_rng(seed), np.arange(count * cases) // 2
    drawn = rng.choice(3, (2, len(patient)), p=SHARES)
    labels = np.where(rng.random(len(patient)) < 0.7, drawn[0, patient], drawn[1])
    table = pd.DataFrame({"patient": patient, "label": labels, "seed": 2 * patient // cases}).reset_index(names="case")
    shared = rng.normal(0, 0.8, (len(patient), 3))[patient]
    predictions = pd.concat(
        task.with_scores(table, skill * np.eye(3)[labels] + rng.normal(shared, 0.6)).assign(model=model)
        for model, skill in SKILLS.items()
    )
    return [each.sample("test") for each in read_run(predictions.reset_index(drop=True), task, AnalysisOptions())]


def estimates(sample):
    return sample.auc("weaker"), sample.difference("stronger", "weaker")


if __name__ == "__main__":
    draws = int(sys.argv[1]) if sys.argv[1:] else 1000
    for ordered in (False, True):
        task = Task(("a", "b", "c"), ordered=ordered)
        truths = [each.value for each in estimates(*studies(task, 1, 200_000, seed=0))]
        covered = [
            [one.low < truth < one.high for one, truth in zip(estimates(sample), truths, strict=True)]
            for sample in studies(task, draws, CASES, seed=1)
        ]
        auc, difference = np.mean(covered, axis=0)
        print(f"ordered={ordered}: AUC {truths[0]:.3f}, covered {auc:.1%}; difference covered {difference:.1%}")
