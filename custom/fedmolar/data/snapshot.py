"""The checked data, frozen for the length of a study.

Sites and the report read the snapshot, never the manifest again, and every image is held against its hash. So a
manifest or an image that is saved while a study runs cannot attach a score to another case.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from fedmolar.data.fingerprint import site_hash, study_hash
from fedmolar.data.images.appearance import Appearance
from fedmolar.data.manifest import Checked
from fedmolar.data.splits import TRAIN
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import read_json, write_json
from fedmolar_analysis.reference_standard import ReferenceStandard

SNAPSHOT_FILE = "snapshot.json"
_APPEARANCES = TypeAdapter(dict[str, dict[int, Appearance]])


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
    appearances: dict[str, dict[int, Appearance]]  # Of the training images, by site and fold.
    standards: Sequence[ReferenceStandard] = ()
    warning_counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, checked: Checked, settings: Settings) -> Snapshot:
        manifest, cases = checked.manifest, checked.manifest.cases
        hashes = [checked.hashes[image] for image in cases["image"]]
        splits = {fold: split.tolist() for fold, split in checked.splits(settings).items()}
        about = manifest.classes, manifest.phantoms, manifest.notes, checked.warnings
        return cls(cases, hashes, splits, *about, _appearances(checked, splits), manifest.standards)

    @classmethod
    def read(cls, path: Path) -> Snapshot:
        stored = read_json(path)
        stored["cases"], stored["classes"] = pd.DataFrame(stored["cases"]), tuple(stored["classes"])
        stored["splits"] = {int(fold): splits for fold, splits in stored["splits"].items()}
        stored["appearances"] = _APPEARANCES.validate_python(stored.get("appearances", {}))
        stored["standards"] = [ReferenceStandard(**each) for each in stored.get("standards", ())]
        return cls(**stored)

    def write(self, path: Path) -> None:
        stored = {name: getattr(self, name) for name in self.__dataclass_fields__}
        stored["standards"] = [each.model_dump() for each in self.standards]
        appearances = _APPEARANCES.dump_python(self.appearances, mode="json")
        write_json(path, stored | {"cases": self.cases.to_dict("list"), "appearances": appearances})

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


def _appearances(checked: Checked, splits: dict[int, list[str]]) -> dict[str, dict[int, Appearance]]:
    cases = checked.manifest.cases
    found: dict[str, dict[int, Appearance]] = {str(site): {} for site in cases["site"].unique()}
    for fold, names in splits.items():
        for site, images in cases[np.array(names) == TRAIN].groupby("site")["image"]:
            found[str(site)][fold] = Appearance.of(np.stack([checked.traits[image] for image in images]))
    return found
