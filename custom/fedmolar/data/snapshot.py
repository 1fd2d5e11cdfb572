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
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from fedmolar.data.cases import Manifest
from fedmolar.data.fingerprint import digest
from fedmolar.data.images.appearance import Appearance
from fedmolar.data.splits import TRAIN
from fedmolar.settings.schema import WIDE
from fedmolar_analysis.files import read_json, write_json
from fedmolar_analysis.results.records import ReferenceStandard

SNAPSHOT_FILE = "snapshot.json"
_Cases = Annotated[
    pd.DataFrame,
    PlainValidator(lambda cells: pd.DataFrame(cells)),
    PlainSerializer(lambda cases: cases.to_dict("list")),
]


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
        return digest([digest(self.hashes), self.cases[["label", "patient", "split"]].to_numpy().tolist()])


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

    cases: _Cases
    hashes: list[str]
    splits: dict[int, list[str]]
    classes: tuple[str, ...]
    phantoms: bool
    notes: list[str]
    warnings: list[str]
    appearances: dict[str, dict[int, Appearance]] = field(default_factory=dict)
    standards: Sequence[ReferenceStandard] = ()
    warning_counts: dict[str, int] = field(default_factory=dict)
    view: str = WIDE

    @classmethod
    def of(cls, manifest: Manifest) -> Snapshot:
        """Return the snapshot of a `manifest` without errors. It has no appearances if no image was decoded."""
        images = manifest.cases.groupby("site", sort=False)["image"]
        return cls(
            cases=manifest.cases,
            hashes=[manifest.hashes[image] for image in manifest.cases["image"]],
            splits={fold: split.tolist() for fold, split in manifest.splits.items()},
            classes=manifest.task.classes,
            phantoms=bool(manifest.is_phantom.all()),
            notes=manifest.notes,
            warnings=[warning.text for warning in manifest.warnings],
            appearances={str(site): _appearances(manifest, own) for site, own in images if manifest.traits},
            standards=manifest.standards,
            view=manifest.view,
            warning_counts=dict(sum((Counter({each.kind: each.count}) for each in manifest.warnings), Counter())),
        )

    @classmethod
    def read(cls, path: Path) -> Snapshot:
        """Return the snapshot that was written to `path`."""
        return TypeAdapter(cls).validate_python(read_json(path))

    def write(self, path: Path) -> None:
        """Write the snapshot to `path`, as JSON."""
        write_json(path, TypeAdapter(Snapshot).dump_python(self, mode="json"))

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
        return digest({site: data.data_hash for site, data in self.sites.items()})


def _appearances(manifest: Manifest, images: pd.Series) -> dict[int, Appearance]:
    trained = {fold: images[split[images.index] == TRAIN] for fold, split in manifest.splits.items()}
    return {
        fold: Appearance.of(np.stack([manifest.traits[image] for image in own]))
        for fold, own in trained.items()
        if own.size
    }
