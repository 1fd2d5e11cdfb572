"""What a validation records of itself, and what its job leaves for the coordinator."""

from __future__ import annotations

from pathlib import Path

from fedmolar.data.snapshot import Snapshot
from fedmolar.protocol.validation import FrozenModel
from fedmolar.runs.folder import RunFolder, RunInfo, SiteInfo
from fedmolar.runs.provenance import new_run_info
from fedmolar.runs.records import Records
from fedmolar.settings.schema import Settings


def validation_info(settings: Settings, snapshot: Snapshot) -> RunInfo:
    """For cases that are on this machine."""
    info = new_run_info(settings, simulated=False)
    info.classes, info.phantoms, info.data_hash = snapshot.classes, snapshot.phantoms, snapshot.data_hash
    info.sites = {site: SiteInfo(data_hash=data.data_hash, trains=False) for site, data in snapshot.sites.items()}
    info.notes, info.warnings = [], {}
    info.reference_standards = list(snapshot.standards)
    if not snapshot.cases["split"].isin(["", "test"]).all():
        info.notes.append("The split column was not used: every case was scored, also those marked for training.")
    return info


def logits_file(run: RunFolder, model: FrozenModel) -> Path:
    """On the server: a model's logits, under the name of each site that shares its cases."""
    return Records(run).folder / "logits" / model.file_name
