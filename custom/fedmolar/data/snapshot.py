"""The checked data, frozen for the length of a study.

Sites and the report read the snapshot, never the manifest again, and every image is held against its hash. So a
manifest or an image that is saved while a study runs cannot attach a score to another case.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from fedmolar.data.cases import Manifest
from fedmolar.data.fingerprint import site_hash, study_hash
from fedmolar.data.images.appearance import Appearance
from fedmolar.data.splits import TRAIN
from fedmolar.settings.schema import WIDE
from fedmolar_analysis.files import read_json, write_json
from fedmolar_analysis.results.records import ReferenceStandard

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
        """Each case's label."""
        return self.cases["label"].to_numpy()

    @cached_property
    def data_hash(self) -> str:
        """A hash of the images, labels, patients and given splits."""
        return site_hash(self.cases, self.hashes)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A study's data, once it has passed the checks.

    Attributes:
        cases: As in a `Manifest`.
        hashes: The SHA-256 of each case's image file.
        splits: By fold, each case's split.
        classes: The task's.
        phantoms: Whether every case was drawn by a program.
        notes: How the data were read, in sentences that name no patient or file.
        warnings: The checks' whole messages. They may name patients and files.
        appearances: Of the training images, by site and fold.
        standards: How the labels were made, where that is known.
        warning_counts: What may be shared of the warnings: the count of each kind.
        view: That of all the images.
    """

    cases: pd.DataFrame
    hashes: list[str]
    splits: dict[int, list[str]]
    classes: tuple[str, ...]
    phantoms: bool
    notes: list[str]
    warnings: list[str]
    appearances: dict[str, dict[int, Appearance]]
    standards: Sequence[ReferenceStandard] = ()
    warning_counts: dict[str, int] = field(default_factory=dict)
    view: str = WIDE

    @classmethod
    def of(cls, manifest: Manifest) -> Snapshot:
        """Return the snapshot of a `manifest` without errors. It has no appearances if no image was decoded."""
        return cls(
            cases=manifest.cases,
            hashes=[manifest.hashes[image] for image in manifest.cases["image"]],
            splits={fold: split.tolist() for fold, split in manifest.splits.items()},
            classes=manifest.task.classes,
            phantoms=bool(manifest.is_phantom.all()),
            notes=manifest.notes,
            warnings=[warning.text for warning in manifest.warnings],
            appearances=_appearances(manifest) if manifest.traits else {},
            standards=manifest.standards,
            view=manifest.view,
            warning_counts=dict(sum((Counter({each.kind: each.count}) for each in manifest.warnings), Counter())),
        )

    @classmethod
    def read(cls, path: Path) -> Snapshot:
        """Return the snapshot that was written to `path`."""
        stored = read_json(path)
        stored["cases"], stored["classes"] = pd.DataFrame(stored["cases"]), tuple(stored["classes"])
        stored["splits"] = {int(fold): splits for fold, splits in stored["splits"].items()}
        stored["appearances"] = _APPEARANCES.validate_python(stored.get("appearances", {}))
        stored["standards"] = [ReferenceStandard(**each) for each in stored.get("standards", ())]
        return cls(**stored)

    def write(self, path: Path) -> None:
        """Write the snapshot to `path`, as JSON."""
        stored = {name: getattr(self, name) for name in self.__dataclass_fields__}
        stored["standards"] = [each.model_dump() for each in self.standards]
        appearances = _APPEARANCES.dump_python(self.appearances, mode="json")
        write_json(path, stored | {"cases": self.cases.to_dict("list"), "appearances": appearances})

    @cached_property
    def sites(self) -> dict[str, SiteData]:
        """Each site's part, in the order of the manifest."""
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
        """A hash of every site's data, wherever the files lie."""
        return study_hash({site: data.data_hash for site, data in self.sites.items()})


def _appearances(manifest: Manifest) -> dict[str, dict[int, Appearance]]:
    found: dict[str, dict[int, Appearance]] = {str(site): {} for site in manifest.cases["site"].unique()}
    for fold, split in manifest.splits.items():
        for site, images in manifest.cases[split == TRAIN].groupby("site")["image"]:
            found[str(site)][fold] = Appearance.of(np.stack([manifest.traits[image] for image in images]))
    return found
