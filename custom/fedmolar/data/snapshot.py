"""The checked data, frozen for the length of a study.

Sites and the report read the snapshot, never the manifest again, and every image is held against its hash. So a
manifest or an image that is saved while a study runs cannot attach a score to another case.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.fingerprint import site_hash, study_hash
from fedmolar.data.manifest import Checked
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import read_json, write_json

SNAPSHOT_FILE = "snapshot.json"


@dataclass(frozen=True, eq=False)
class SiteData:
    """One site's part of a snapshot. A case is known by its place here."""

    cases: pd.DataFrame
    hashes: list[str]
    splits: dict[int, np.ndarray]  # By fold.

    @cached_property
    def labels(self) -> np.ndarray:
        return self.cases["label"].to_numpy()

    @cached_property
    def data_hash(self) -> str:
        return site_hash(self.cases, self.hashes)


@dataclass(frozen=True, eq=False)
class Snapshot:
    cases: pd.DataFrame  # As in a Manifest.
    hashes: list[str]  # The SHA-256 of each case's image file.
    splits: dict[int, list[str]]  # By fold, each case's split.
    classes: tuple[str, str]
    phantoms: bool
    notes: list[str]
    warnings: list[str]

    @classmethod
    def of(cls, checked: Checked, settings: Settings) -> Snapshot:
        manifest, cases = checked.manifest, checked.manifest.cases
        hashes = [checked.hashes[image] for image in cases["image"]]
        splits = {fold: split.tolist() for fold, split in checked.splits(settings).items()}
        return cls(cases, hashes, splits, manifest.classes, manifest.phantoms, manifest.notes, checked.warnings)

    @classmethod
    def read(cls, path: Path) -> Snapshot:
        stored = read_json(path)
        stored["cases"], stored["classes"] = pd.DataFrame(stored["cases"]), tuple(stored["classes"])
        stored["splits"] = {int(fold): splits for fold, splits in stored["splits"].items()}
        return cls(**stored)

    def write(self, path: Path) -> None:
        stored = {name: getattr(self, name) for name in self.__dataclass_fields__}
        write_json(path, stored | {"cases": self.cases.to_dict("list")})

    @cached_property
    def sites(self) -> dict[str, SiteData]:
        """In the order of the manifest."""
        splits = {fold: np.array(names) for fold, names in self.splits.items()}
        return {
            str(site): SiteData(
                own.reset_index(drop=True),
                [self.hashes[row] for row in own.index],
                {fold: names[own.index] for fold, names in splits.items()},
            )
            for site, own in self.cases.groupby("site", sort=False)
        }

    @property
    def data_hash(self) -> str:
        return study_hash({site: data.data_hash for site, data in self.sites.items()})
