"""Whether a model that training starts from has already seen this study's test cases."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product

from fedmolar.errors import InputError
from fedmolar.models.model_file import Origin, SiteUse
from fedmolar.protocol.messages import Description
from fedmolar.settings.loading import sets_epsilon
from fedmolar.settings.schema import Settings


def check_overlap(origin: Origin, settings: Settings, sites: Mapping[str, Description]) -> str | None:
    """Compare the data that trained an initial model with this study's.

    Args:
        origin: What trained the model that `model.weights` names.
        settings: One variant's.
        sites: What each site said of its data.

    Returns:
        A caution if an overlap cannot be ruled out. A report prints it, so it names no file.

    Raises:
        InputError: If the model was trained on cases that this study would test on.
    """
    for (site, description), use in product(sites.items(), origin.sites):
        if use.data_hash == description.data_hash and not _tests_on_unseen_cases(use, site, description, settings):
            raise InputError(
                f"The initial model, {settings.model.weights.rpartition('/')[2]}, was trained on cases that this "
                f"study would test on at {site}. It had the same data, with "
                f"split.seed={use.seed}, split.folds={use.folds} and split.fold={use.fold}, and "
                f"{'with' if use.by_hash else 'without'} privacy.epsilon. Keep that split and "
                "let that site train, or start from other weights."
            )
    known = {description.data_hash for description in sites.values()}
    if origin.complete and all(use.data_hash in known for use in origin.sites):
        return None
    return (
        "The initial model is a fedmolar model, and it is not known which cases trained it. If any of them are test "
        "cases here, every test figure is too good."
    )


def _tests_on_unseen_cases(use: SiteUse, site: str, description: Description, settings: Settings) -> bool:
    if site in settings.federation.test_only or not description.training_cases or use.fold == use.folds:
        return False
    if description.fixed_split:
        return True
    # Patients are dealt in turn, so a fold of ten lies within a fold of five.
    split = settings.split
    nested = split.folds % use.folds == 0 and all(fold % use.folds == use.fold for fold in split.chosen_folds)
    return (use.site, use.seed, use.by_hash) == (site, split.seed, sets_epsilon(settings)) and nested
