"""What a site says of itself before any model is trained or scored."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fedmolar.data.cases import REREAD
from fedmolar.data.snapshot import Snapshot
from fedmolar.data.splits import TRAIN
from fedmolar.dental.cutting import RECIPES
from fedmolar.errors import InputError
from fedmolar.inference.suitability import refuse_other_recipes
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import CaseList, Count, Description
from fedmolar.protocol.tasks import Describe, DescribeReply
from fedmolar.runs.model_files import refuse_training_images
from fedmolar.runs.records import Records
from fedmolar.site.consent import check_exact_arms
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.sharing import Outgoing


def describe(order: Order[Describe]) -> Outgoing:
    """Return all that the site of `order` could say of its data, or refuse a study that it could not finish."""
    context, site = order.context, order.site
    data, description = context.data(site), own_description(context, site)
    _refuse_if_unfit(order, description)
    counts = [
        Count(fold=fold, split=name, label=label, n=int(np.sum(data.labels[split == name] == label)))
        for fold, split in data.splits.items()
        for name in np.unique(split).tolist()
        for label in range(len(description.classes))
    ]
    cases = CaseList(
        patient=pd.factorize(data.cases["patient"])[0].tolist(),
        label=data.labels.tolist(),
        subclass=data.cases["subclass"].tolist(),
        split={fold: split.tolist() for fold, split in data.splits.items()},
    )
    appearance = context.snapshot.appearances.get(site) or None
    return Outgoing(DescribeReply(description=description, counts=counts, cases=cases, appearance=appearance))


def own_description(context: SiteContext, site: str) -> Description:
    """Return the description of `site`, with what the policy in `context` lets it share."""
    gate = context.gate
    shares = {"sharing": gate.level, "shares_models": gate.shares_models, "shares_noise": context.shares_noise}
    told: dict[str, object] = {"data_hash": context.data_hash(site)}
    if context.plan.bounded and not context.simulated:  # Even a keyed hash would show that a patient has come or gone.
        trains = site in context.plan.roster and not context.policy.test_only
        told = {"data_hash": "", "training_cases": {0: None} if trains else {}}
    return description_of(context.snapshot, site).model_copy(update=shares | told)


def description_of(snapshot: Snapshot, site: str) -> Description:
    """Return the description of a `site` of `snapshot` that keeps nothing back, as `run` sees one of its own."""
    data = snapshot.sites[site]
    training_cases = {fold: int(np.sum(split == TRAIN)) for fold, split in data.splits.items()}
    recipes = set(data.cases.get("crop_recipe", ()))
    return Description(
        sharing="cases",
        shares_models=True,
        training_cases=training_cases if any(training_cases.values()) else {},
        data_hash=data.data_hash,
        fixed_split=bool(data.cases["split"].ne("").groupby(data.cases["patient"]).any().all()),
        classes=snapshot.classes,
        phantoms=snapshot.phantoms,
        reviewed=REREAD in data.cases,
        view=snapshot.view,
        # Any other text in that column is the site's own, and stays.
        crop_recipe=recipes.pop() if len(recipes) == 1 and recipes <= set(RECIPES) else None,
    )


def _refuse_if_unfit(order: Order[Describe], description: Description) -> None:
    context, site = order.context, order.site
    check_exact_arms(context, site)
    # So the kind of its images, which it tells, is the same with and without any one patient.
    kinds = context.data(site).cases.reindex(columns=["crop_recipe", "source"], fill_value="")
    is_mixed = kinds["crop_recipe"].nunique() > 1 or kinds["source"].str.lower().eq("phantom").nunique() > 1
    if is_mixed and context.plan.bounded and not context.simulated:
        raise SendableError("a bounded study takes one crop recipe, and no phantoms among real images.")
    if 1 in description.training_cases.values():
        raise SendableError("it has one training case, and BatchNorm needs two. Let it take part for testing only.")
    if not description.crop_recipe:  # The server checks one that it is told.
        refuse_other_recipes(context.plan.models, set(context.data(site).cases.get("crop_recipe", ())), "its images")
    # The server cannot see this by a keyed hash. Under an epsilon, a refusal would let it test a guess of all the data.
    if not (context.simulated or context.plan.private or context.plan.allow_training_images):
        try:
            refuse_training_images(context.plan.models, {site: context.data(site).data_hash})
        except InputError as error:
            raise SendableError(str(error)) from None
    # Without the scores of a study's earlier jobs, the site's summaries would leave those models out unnoticed.
    results = map(Records(context.run_folder(site)).read_result, order.request.scored.get(site, ()))
    if not all(result and result.scores for result in results):
        raise SendableError(
            "it no longer has its scores of this study's models (studies/ID/work in its folder). Unless it restores "
            "them, the study can neither resume nor grow."
        )
