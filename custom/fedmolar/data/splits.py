"""Dealing whole patients: into simulated sites, and at each site into training, validation and test data."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from fedmolar.data.cases import Manifest
from fedmolar.seeds import derive_seed, generator
from fedmolar.settings.schema import DataSettings, SplitSettings

TRAIN, VALIDATION, TEST = "train", "validation", "test"
HELD_OUT = 0.3  # Of the patients in a bounded study. Their figures carry noise, so it takes more than a tenth.
_VALIDATION_EVERY = 9
# A Dirichlet draw often leaves a site next to nothing, and a site needs a few patients to train at all.
_LEAST_PATIENTS = 5


def assign_splits(
    cases: pd.DataFrame,
    settings: SplitSettings,
    fold: int,
    test_only: Collection[str] = (),
    each_alone: bool = False,
    bounded: bool = False,
) -> pd.Series:
    """Return each case's split. A site's result depends on no other site's rows, nor on the order of its own.

    Args:
        cases: With `site`, `patient`, `label` and any given `split`.
        settings: The seed and the number of folds.
        fold: Which part is the test set.
        test_only: Sites whose every case is test data.
        each_alone: Draw each patient's split without regard to the others, as differential privacy needs.
        bounded: Likewise, but hold out the share `HELD_OUT` for testing, and let all others train.
    """
    splits = pd.Series(TEST, index=cases.index, dtype=object)
    split_patients = _split_in_two if bounded else _split_each_alone if each_alone else _split_patients
    for site, rows in cases[~cases["site"].isin(test_only)].groupby("site", sort=False):
        given = {patient: split for patient, split in zip(rows["patient"], rows["split"], strict=True) if split}
        by_patient = split_patients(rows, given, str(site), settings, fold)
        splits[rows.index] = rows["patient"].map(by_patient) if settings.holds_out else TRAIN
    return splits


def _split_in_two(
    rows: pd.DataFrame, given: dict[str, str], site: str, settings: SplitSettings, _: int
) -> dict[str, str]:
    drawn = {patient: derive_seed(settings.seed, site, patient) % 100 < 100 * HELD_OUT for patient in rows["patient"]}
    drawn |= {patient: split == TEST for patient, split in given.items()}
    return {patient: TEST if held_out else TRAIN for patient, held_out in drawn.items()}


def _split_each_alone(
    rows: pd.DataFrame, given: dict[str, str], site: str, settings: SplitSettings, fold: int
) -> dict[str, str]:
    """In a deal, one patient more would move others between training and test."""
    has_validation = VALIDATION in given.values()

    def split_of(patient: str) -> str:
        tested = derive_seed(settings.seed, site, patient) % settings.folds == fold
        split = given.get(patient, TEST if tested else TRAIN)
        validates = derive_seed(settings.seed, site, patient, "validation", fold) % _VALIDATION_EVERY == 0
        return VALIDATION if split == TRAIN and validates and not (has_validation and patient in given) else split

    return {patient: split_of(patient) for patient in rows["patient"].unique()}


def _split_patients(
    rows: pd.DataFrame, given: dict[str, str], site: str, settings: SplitSettings, fold: int
) -> dict[str, str]:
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


def _above_zero(labels: pd.Series) -> tuple[int, ...]:
    """Highest first, so that the patients of the last class, often the rarest, are dealt out in one run."""
    return tuple(sorted(filter(None, labels), reverse=True))


def _in_dealing_order(rows: pd.DataFrame, site: str, seed: int) -> list[str]:
    """Patients shuffled within each stratum of labels, so that dealing them out in turn stratifies.

    scikit-learn's StratifiedGroupKFold refuses small sites and differs between releases, which sites need not share.
    """
    strata = rows.groupby("patient")["label"].agg([_above_zero, "size"])
    order = sorted(
        (labels, size, derive_seed(seed, site, patient), patient) for patient, labels, size in strata.itertuples()
    )
    return [patient for *_, patient in order]


def simulate_sites(manifest: Manifest, settings: DataSettings, seed: int) -> None:
    """Replace the sites of `manifest` by simulated ones, drawn from `seed`, if the `settings` ask for that."""
    cases, sites = manifest.cases, settings.sites
    if sites is None:
        if settings.skew != "none":
            manifest.errors.append(f"data.skew={settings.skew} shapes simulated sites. Set data.sites too.")
        return
    if (patients := cases["patient"].nunique()) < sites:
        manifest.errors.append(f"data.sites={sites} needs as many patients, but the manifest has {patients}.")
        return
    how = "evenly" if settings.skew == "none" else f"with Dirichlet {settings.skew} skew (alpha {settings.alpha:g})"
    manifest.notes.append(f"The {sites} sites are simulated: patients were dealt at random, {how}.")
    if cases["site"].nunique() > 1:
        cases["manifest_site"] = cases["site"]
        manifest.notes[-1] += " The manifest's own sites are kept as manifest_site."
    cases["site"] = deal_sites(cases, sites, settings, seed)


def deal_sites(cases: pd.DataFrame, sites: int, settings: DataSettings, seed: int) -> pd.Series:
    """Return the site of each of the `cases`, `site-1` onwards, whatever the order of the rows.

    Args:
        cases: With `patient` and `label`.
        sites: How many there are.
        settings: The skew.
        seed: Of the deal.
    """
    positive = cases.groupby("patient")["label"].max() > 0
    rng = generator(seed, "simulated sites")
    positive = positive.iloc[rng.permutation(len(positive))]
    if settings.skew == "none":
        patients, places = positive.sort_values(kind="stable").index, np.arange(len(positive)) % sites
    else:
        patients, places = positive.index, _skewed_places(positive.to_numpy(), sites, settings, rng)
    return cases["patient"].map({patient: f"site-{place + 1}" for patient, place in zip(patients, places, strict=True)})


def _skewed_places(positive: np.ndarray, sites: int, settings: DataSettings, rng: np.random.Generator) -> np.ndarray:
    """Label skew draws the sites' shares for each class; size skew draws them once for both."""
    places = np.arange(len(positive)) % sites
    free = np.arange(len(positive)) >= _LEAST_PATIENTS * sites
    shares = rng.dirichlet(np.full(sites, settings.alpha), size=2)
    for label in (0, 1):
        members = np.flatnonzero(free & (positive == label))
        edges = np.cumsum(shares[label if settings.skew == "label" else 0])[:-1] * len(members)
        places[members] = np.searchsorted(edges, np.arange(len(members)) + 0.5)
    return places
