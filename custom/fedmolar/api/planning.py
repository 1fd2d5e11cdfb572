"""What `fedmolar check` says, before any training, of the difference that a study's test set can show."""

from __future__ import annotations

import numpy as np

from fedmolar.data.snapshot import Snapshot
from fedmolar.data.splits import TEST
from fedmolar.settings.schema import Settings
from fedmolar_analysis.stats.planning import detectable_difference

_AUC, _CORRELATION, _WITHIN_PATIENT = 0.8, 0.5, 0.5
_TOO_WIDE = 0.3  # From 0.8, a larger difference would reach chance.


def what_the_test_set_can_show(snapshot: Snapshot, settings: Settings) -> str:
    tested = snapshot.cases[np.any([np.array(splits) == TEST for splits in snapshot.splits.values()], axis=0)]
    positives, negatives = int(tested["label"].eq(1).sum()), int(tested["label"].eq(0).sum())
    size = f"The test set has {len(tested):,} cases, {positives:,} of them {snapshot.classes[1]}."
    if not positives or not negatives:
        return f"{size} It gives no AUC."
    per_patient = tested.groupby(["site", "patient"]).size()
    design_effect = 1 + _WITHIN_PATIENT * ((per_patient**2).sum() / len(tested) - 1)
    difference = detectable_difference(_AUC, _CORRELATION, positives / design_effect, negatives / design_effect)
    shows = f"can show a difference in AUC of about {difference:.2g}"
    if difference > _TOO_WIDE:
        shows = "is too small to show a difference in AUC"
    sentences = [
        size,
        f"It {shows}, with 80% power at the 5% level.",
        f"That assumes AUCs near {_AUC}, a correlation of {_CORRELATION} between the two models' AUCs, and one of "
        f"{_WITHIN_PATIENT} between a patient's cases. Models that are more alike show smaller differences.",
    ]
    if difference > settings.analysis.margin and len(settings.split.chosen_folds) < settings.split.folds:
        sentences.append(f"The margin is {settings.analysis.margin:g}; split.fold=all would test every case.")
    return " ".join(sentences)
