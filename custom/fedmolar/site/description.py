"""What a site says of itself before training begins."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fedmolar.data.images.appearance import Appearance
from fedmolar.data.snapshot import SiteData, Snapshot
from fedmolar.data.splits import TRAIN
from fedmolar.dental.recipes import RECIPES
from fedmolar.protocol.messages import CaseList, Count, Description
from fedmolar.protocol.tasks import DescribeReply
from fedmolar.site.context import SiteContext
from fedmolar.site.faults import SiteFault
from fedmolar.site.sharing import Gate, Outgoing


def describe(context: SiteContext, site: str) -> Outgoing:
    data = context.data(site)
    description = description_of(context.snapshot, site, context.gate)
    if 1 in description.training_cases.values():
        raise SiteFault("it has one training case, and BatchNorm needs two. Let it take part for testing only.")
    counts = [
        Count(fold=fold, split=name, label=label, n=int(np.sum(data.labels[split == name] == label)))
        for fold, split in data.splits.items()
        for name in np.unique(split).tolist()
        for label in (0, 1)
    ]
    cases = CaseList(
        patient=pd.factorize(data.cases["patient"])[0].tolist(),
        label=data.labels.tolist(),
        subclass=data.cases["subclass"].tolist(),
        split={fold: split.tolist() for fold, split in data.splits.items()},
    )
    appearance = _appearance(context, site)
    return Outgoing(DescribeReply(description=description, counts=counts, cases=cases, appearance=appearance))


def _appearance(context: SiteContext, site: str) -> dict[int, Appearance] | None:
    """These sums are exact, so no privacy accounting covers them."""
    return context.snapshot.appearances.get(site) or None


def description_of(snapshot: Snapshot, site: str, gate: Gate | None = None) -> Description:
    """Without a gate, as `run` sees a site of its own manifest."""
    data = snapshot.sites[site]
    training_cases = {fold: int(np.sum(split == TRAIN)) for fold, split in data.splits.items()}
    return Description(
        sharing=gate.level if gate else "cases",
        shares_models=gate.shares_models if gate else True,
        training_cases=training_cases if any(training_cases.values()) else {},
        data_hash=data.data_hash,
        fixed_split=bool(data.cases["split"].ne("").groupby(data.cases["patient"]).any().all()),
        classes=snapshot.classes,
        phantoms=snapshot.phantoms,
        crop_recipe=_crop_recipe(data),
    )


def _crop_recipe(data: SiteData) -> str | None:
    """How `fedmolar crop` cut all the site's images. Any other text in that column is the site's own, and stays."""
    recipes = set(data.cases.get("crop_recipe", ()))
    return recipes.pop() if len(recipes) == 1 and recipes <= set(RECIPES) else None
