"""A cohort of phantom sites with the class proportions of the paper's Table 1."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.images.raster import write_png
from fedmolar.dental.cutting import RECIPES, ROOTS
from fedmolar.dental.phantoms.drawing import Anatomy, Scanner, draw_molar, random_anatomy
from fedmolar.dental.shapes import ROI_COLUMNS, Box
from fedmolar.progress import counted
from fedmolar.seeds import generator
from fedmolar.settings.schema import PhantomSettings
from fedmolar_analysis.files import write_csv

# The depths (see Anatomy) that each of the paper's classes spans.
DEPTHS = {
    "1": (-1.4, 0.0),
    "2A": (0.0, 0.7),
    "2B": (0.7, 0.85),
    "2C": (0.85, 1.0),
    "3A": (1.0, 1.2),
    "3B": (1.2, 1.4),
    "3C": (1.4, 1.6),
}
# Cases of each class at each client: Table 1 of Rubak et al., arXiv:2603.11850.
TABLE_1 = (
    (570, 58, 11, 7, 0, 3, 1),
    (386, 238, 4, 21, 0, 0, 1),
    (397, 199, 8, 4, 9, 1, 1),
    (388, 196, 29, 38, 0, 0, 0),
    (484, 230, 18, 38, 9, 13, 1),
    (401, 167, 8, 13, 13, 8, 3),
    (499, 173, 21, 40, 21, 4, 1),
    (436, 208, 3, 5, 10, 15, 4),
)
_TWO_MOLARS = 0.7
_PATIENT_SHARE_OF_VARIANCE = 0.65  # Gives a patient's two labels a correlation near 0.45, as in real data.


@dataclass(frozen=True)
class Phantom:
    """One drawn molar: its cells of the manifest, its `anatomy` and its crop's `image`."""

    patient: str
    tooth: int
    age_group: str
    label: str
    anatomy: Anatomy
    image: np.ndarray

    @property
    def roots(self) -> np.ndarray:
        """The window on its root tips, as `crop` cuts it. Every phantom lies as a 38 does."""
        side, corners = len(self.image), self.anatomy.outline * len(self.image)
        window = RECIPES[ROOTS](Box(*corners.min(axis=0), *corners.max(axis=0)), 38, side, side).box
        left, top, right, bottom = map(round, window.within(side, side))
        return self.image[top:bottom, left:right]


def site_names(settings: PhantomSettings) -> list[str]:
    """Return the names of the sites that `settings` ask for."""
    return [f"site-{number}" for number in range(1, settings.sites + 1)]


def cohort_size(settings: PhantomSettings) -> int:
    """Return how many crops `settings` give."""
    return sum(len(_labels(TABLE_1[index % len(TABLE_1)], settings.scale)) for index in range(settings.sites))


def write_cohort(folder: Path, settings: PhantomSettings, only: Sequence[str] | None = None) -> Path:
    """Write crops into `folder`, for all sites of `settings` or `only` some, and return their manifest's path."""
    rows = []
    for index, site in enumerate(counted("Drawing the sites' phantoms", site_names(settings))):
        if only is not None and site not in only:
            continue
        for case in draw_site(index, settings):
            image = f"{site}/{case.patient}_{case.tooth}.png"
            write_png(folder / image, case.image)
            write_png(folder / ROOTS / image, case.roots, ROOTS)
            rows.append(
                {"image": image, "label": case.label, "site": site, "patient": case.patient, "tooth": case.tooth}
                | {"age_group": case.age_group, "source": "phantom", f"image_{ROOTS}": f"{ROOTS}/{image}"}
                | dict(zip(ROI_COLUMNS, np.round(case.anatomy.region_of_interest, 3), strict=True))
            )
    # The manifest comes last, so that its presence means the cohort is whole.
    write_csv(folder / "manifest.csv", pd.DataFrame(rows))
    return folder / "manifest.csv"


def draw_site(index: int, settings: PhantomSettings) -> Iterator[Phantom]:
    """Yield the molars of the site at `index` under `settings`. A site is the same whoever else is drawn."""
    rng = generator(settings.seed, "phantoms", index)
    scanner = Scanner(
        gamma=rng.uniform(0.7, 1.4),
        noise=rng.uniform(0.015, 0.05),
        blur=rng.uniform(0.6, 1.4),
        canal_contrast=rng.uniform(0.07, 0.14),
    )
    # Each site draws the line of overlap a little elsewhere, and not always in the same place.
    reading_bias, reading_noise = rng.uniform(-0.3, 0.3), rng.uniform(0.2, 0.45)
    labels = _labels(TABLE_1[index % len(TABLE_1)], settings.scale)
    molars = list(islice(_molars(rng), len(labels)))
    for rank, (patient, tooth) in zip(_depth_ranks(molars, rng), molars, strict=True):
        anatomy = random_anatomy(rng.uniform(*DEPTHS[labels[rank]]) + rng.normal(reading_bias, reading_noise), rng)
        yield Phantom(
            patient=f"s{index + 1}p{patient + 1:04d}",
            tooth=tooth,
            age_group=("under 25", "25 to 39", "40 and over")[patient % 3],
            label=labels[rank],
            anatomy=anatomy,
            image=draw_molar(anatomy, scanner, rng),
        )


def _labels(counts: Sequence[int], scale: float) -> list[str]:
    """Table 1's row at this scale, from the shallowest class to the deepest."""
    ends = np.rint(np.cumsum(counts) * scale).astype(int)
    return np.repeat(list(DEPTHS), np.diff(ends, prepend=0)).tolist()


def _molars(rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Patients' numbers and teeth, without end."""
    for patient in count():
        teeth = (38, 48) if rng.random() < _TWO_MOLARS else (int(rng.choice([38, 48])),)
        yield from ((patient, tooth) for tooth in teeth)


def _depth_ranks(molars: Sequence[tuple[int, int]], rng: np.random.Generator) -> np.ndarray:
    patients = [patient for patient, _ in molars]
    shared = rng.normal(0, _PATIENT_SHARE_OF_VARIANCE**0.5, len(molars))[patients]
    return (shared + rng.normal(0, (1 - _PATIENT_SHARE_OF_VARIANCE) ** 0.5, len(molars))).argsort().argsort()
