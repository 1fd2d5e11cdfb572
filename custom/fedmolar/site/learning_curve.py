"""Would more labels help? A head is fitted again on fewer patients, from the features that this machine holds."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fedmolar.data.splits import TEST, TRAIN
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.records import Records, Result
from fedmolar.runs.tables import LEARNING_CURVE
from fedmolar.seeds import derive_seed
from fedmolar.site.context import SiteContext
from fedmolar.site.features import FeatureStore
from fedmolar.site.head_sums import SiteSums
from fedmolar.training.head import fit_head, logits_of
from fedmolar_analysis.files import write_csv

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)


def keep_learning_curve(context: SiteContext, run: RunFolder) -> None:
    """Write the learning curve of the cases in `context` into `run`, if a head without noise was fitted on them all.

    It is that of the first such variant, over its folds.
    """
    from fedmolar_analysis.results.labels import learning_curve  # Training need not wait for SciPy.

    store, sites, variants = context.kept(FeatureStore), context.snapshot.sites, list(context.plan.variants)
    heads = [
        result
        for result in Records(run).results()
        if result.penalty
        and (result.kind in ("federated", "centralized") or len(sites) == 1)
        and result.training.variant not in context.plan.left_out
        and all(store.has(site, result.training, result.encoder) for site in sites)
    ]
    if heads and context.plan.settings.split.holds_out:
        first = min({head.training.variant for head in heads}, key=variants.index)
        by_fold = {head.training.fold: head for head in heads if head.training.variant == first}
        predictions = pd.concat([_refitted(context, head) for head in by_fold.values()], ignore_index=True)
        write_csv(run.path / LEARNING_CURVE, learning_curve(predictions, context.task).assign(variant=first))


def _refitted(context: SiteContext, head: Result) -> pd.DataFrame:
    """The predictions of the head's test cases, with a `model` for each share of its training patients."""
    training, store, sites = head.training, context.kept(FeatureStore), context.snapshot.sites
    features = np.concatenate([store.read(site, training, head.encoder) for site in sites], dtype=np.float32)
    cases = pd.concat(
        [sites[site].cases.assign(split=context.splits(site, training)) for site in sites], ignore_index=True
    )
    trained, tested = (cases[cases["split"] == split] for split in (TRAIN, TEST))
    draws = [
        derive_seed(training.seed, training.fold, *patient)
        for patient in zip(trained["site"], trained["patient"], strict=True)
    ]
    # The patients in a random order, so that each share holds the last.
    places = np.unique(draws, return_inverse=True)[1]
    tested = tested[["site", "patient", "label"]].assign(case=tested.index, fold=training.fold)
    tables = []
    for share in _SHARES:
        patients = max(1, round(share * (places.max() + 1)))
        rows = trained.index[places < patients].to_numpy()
        # The penalty is set against a mean loss. Held fixed against the sum, it weighs more on fewer cases.
        penalty = (head.penalty or 0) * len(trained) / len(rows)
        sums = SiteSums(features, cases["label"].to_numpy(), rows, rows[:0])
        scores = logits_of(features[tested.index], fit_head(sums, [penalty], {}, classes=context.task.outputs).head)
        if cases["label"][rows].nunique() == 1:  # Nothing was learnt, and the AUC would rank rounding errors.
            scores = np.zeros_like(scores)
        tables.append(context.task.with_scores(tested, scores).assign(model=str(share), trained_on=patients))
    return pd.concat(tables)
