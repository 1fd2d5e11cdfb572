"""One dataset dealt into sites, a whole patient at a time."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fedmolar.data.cases import Checked, free_name
from fedmolar.errors import InputError
from fedmolar.seeds import generator
from fedmolar.settings.data import DataSettings
from fedmolar.settings.schema import Settings

# A Dirichlet draw often leaves a site next to nothing, and a site needs a few patients to train at all.
_LEAST_PATIENTS = 5


def simulate_sites(checked: Checked, settings: Settings) -> None:
    """Replace the manifest's sites by simulated ones, if `data.sites` asks for that."""
    data, cases = settings.data, checked.manifest.cases
    if data.sites is None:
        if data.skew != "none":
            checked.errors.append(f"data.skew={data.skew} shapes simulated sites. Set data.sites too.")
        return
    try:
        dealt = deal_sites(cases, data.sites, data, settings.split.seed)
    except InputError as error:
        checked.errors.append(str(error))
        return
    how = "evenly" if data.skew == "none" else f"with Dirichlet {data.skew} skew (alpha {data.alpha:g})"
    note = f"The {data.sites} sites are simulated: patients were dealt at random, {how}."
    if cases["site"].nunique() > 1:
        kept = free_name("site", cases)
        cases[kept] = cases["site"]
        note += f" The manifest's own sites are kept as {kept}."
    cases["site"] = dealt
    checked.manifest.notes.append(note)


def deal_sites(cases: pd.DataFrame, sites: int, settings: DataSettings, seed: int) -> pd.Series:
    """Each row's site, `site-1` onwards. The result does not depend on the order of the rows."""
    positive = cases.groupby("patient")["label"].max() == 1
    if len(positive) < sites:
        raise InputError(f"data.sites={sites} needs as many patients, but the manifest has {len(positive)}.")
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
