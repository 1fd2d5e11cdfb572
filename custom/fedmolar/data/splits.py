"""Train, validation and test: whole patients, stratified, and computed by each site from its own rows."""

from __future__ import annotations

from collections.abc import Collection

import pandas as pd

from fedmolar.seeds import derive_seed
from fedmolar.settings.schema import SplitSettings

TRAIN, VALIDATION, TEST = "train", "validation", "test"
_VALIDATION_EVERY = 9


def assign_splits(
    cases: pd.DataFrame, settings: SplitSettings, fold: int, test_only: Collection[str] = (), each_alone: bool = False
) -> pd.Series:
    """Return each case's split. A site's result depends on no other site's rows, nor on the order of its own.

    Args:
        cases: With `site`, `patient`, `label` and any given `split`.
        settings: The seed and the number of folds.
        fold: Which part is the test set.
        test_only: Sites whose every case is test data.
        each_alone: Draw each patient's split without regard to the others, as differential privacy needs.
    """
    splits = pd.Series(TEST, index=cases.index, dtype=object)
    split_patients = _split_each_alone if each_alone else _split_patients
    for site, rows in cases[~cases["site"].isin(test_only)].groupby("site", sort=False):
        by_patient = split_patients(rows, str(site), settings, fold)
        splits[rows.index] = rows["patient"].map(by_patient) if settings.holds_out else TRAIN
    return splits


def _given_splits(rows: pd.DataFrame) -> dict[str, str]:
    return {patient: split for patient, split in zip(rows["patient"], rows["split"], strict=True) if split}


def _split_each_alone(rows: pd.DataFrame, site: str, settings: SplitSettings, fold: int) -> dict[str, str]:
    """In a deal, one patient more would move others between training and test."""
    given = _given_splits(rows)
    has_validation = VALIDATION in given.values()

    def split_of(patient: str) -> str:
        tested = derive_seed(settings.seed, site, patient) % settings.folds == fold
        split = given.get(patient, TEST if tested else TRAIN)
        validates = derive_seed(settings.seed, site, patient, "validation", fold) % _VALIDATION_EVERY == 0
        return VALIDATION if split == TRAIN and validates and not (has_validation and patient in given) else split

    return {patient: split_of(patient) for patient in rows["patient"].unique()}


def _split_patients(rows: pd.DataFrame, site: str, settings: SplitSettings, fold: int) -> dict[str, str]:
    given = _given_splits(rows)
    free = _in_dealing_order(rows[~rows["patient"].isin(given)], site, settings.seed)
    # Starting the deal at a random place keeps any one fold from always getting the odd patients.
    start = derive_seed(settings.seed, site, "start")
    rest = [patient for place, patient in enumerate(free, start) if place % settings.folds != fold]
    splits = dict.fromkeys(free, TEST) | dict.fromkeys(rest, TRAIN) | given
    if VALIDATION not in given.values():
        # A manifest that gives only train and test still needs data to choose thresholds on.
        rest = _in_dealing_order(rows[rows["patient"].map(splits) == TRAIN], site, settings.seed)
    first = derive_seed(settings.seed, site, "validation", fold) % _VALIDATION_EVERY
    return splits | dict.fromkeys(rest[first::_VALIDATION_EVERY], VALIDATION)


def _in_dealing_order(rows: pd.DataFrame, site: str, seed: int) -> list[str]:
    """Patients shuffled within each (positives, cases) stratum, so that dealing them out in turn stratifies.

    scikit-learn's StratifiedGroupKFold refuses small sites and differs between releases, which sites need not share.
    """
    strata = rows.groupby("patient")["label"].agg(["sum", "size"])
    order = sorted(
        (positives, size, derive_seed(seed, site, patient), patient) for patient, positives, size in strata.itertuples()
    )
    return [patient for *_, patient in order]
