"""What a site says of itself before training begins."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fedmolar.data.fingerprint import site_hash
from fedmolar.data.splits import TRAIN
from fedmolar.protocol.messages import CaseList, Count, Description, Reply
from fedmolar.radiographs.recipes import RECIPES
from fedmolar.site.faults import SiteFault
from fedmolar.site.host import Host
from fedmolar.site.sharing import Outgoing


def describe(host: Host, site: str) -> Outgoing:
    cases, settings = host.cases(site), host.settings()
    labels = cases["label"].to_numpy()
    splits = {fold: host.splits(site, fold) for fold in settings.split.chosen_folds}
    training_cases = {fold: int(np.sum(split == TRAIN)) for fold, split in splits.items()}
    if 1 in training_cases.values():
        raise SiteFault("it has one training case, and BatchNorm needs two. Let it take part for testing only.")
    recipe = host.manifest.crop_recipe
    description = Description(
        sharing=host.gate.level,
        training_cases=training_cases if any(training_cases.values()) else {},
        data_hash=site_hash(cases),
        classes=host.manifest.classes,
        phantoms=host.manifest.phantoms,
        crop_recipe=recipe if recipe in RECIPES else None,  # Any other text in that column is the site's own.
    )
    counts = [
        Count(fold=fold, split=name, label=label, n=int(np.sum(labels[split == name] == label)))
        for fold, split in splits.items()
        for name in np.unique(split).tolist()
        for label in (0, 1)
    ]
    listed = CaseList(
        patient=pd.factorize(cases["patient"])[0].tolist(),
        label=labels.tolist(),
        subclass=cases["subclass"].tolist(),
        split={fold: split.tolist() for fold, split in splits.items()},
    )
    return Outgoing(Reply(description=description, counts=counts, cases=listed))
