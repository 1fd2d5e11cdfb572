"""One dataset dealt into sites, a whole patient at a time."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fedmolar.data.cases import Manifest
from fedmolar.seeds import generator
from fedmolar.settings.schema import DataSettings

# A Dirichlet draw often leaves a site next to nothing, and a site needs a few patients to train at all.
_LEAST_PATIENTS = 5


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
    positive = cases.groupby("patient")["label"].max() == 1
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
