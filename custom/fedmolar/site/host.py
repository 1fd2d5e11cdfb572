"""The data and folders of the site, or in a simulation the sites, that one NVFlare client answers for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.manifest import Manifest, read_manifest
from fedmolar.data.splits import assign_splits
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.protocol.messages import Request
from fedmolar.protocol.plan import Study, testing_only
from fedmolar.runs.folder import DATA_FOLDER, RunFolder
from fedmolar.settings.data import DataSettings
from fedmolar.settings.schema import Settings
from fedmolar.site.faults import SiteFault
from fedmolar.site.policy import SITE_FILE, SitePolicy, read_policy
from fedmolar.site.sharing import Gate
from fedmolar_analysis.files import safe_name


@dataclass
class Host:
    client: str
    study: Study
    policy: SitePolicy
    simulated: bool
    study_folder: Path
    tick: Callable[[], None] = lambda: None  # Called during long work; it raises if the job was aborted.
    _splits: dict[tuple[str, str | None, int], np.ndarray] = field(default_factory=dict)

    @classmethod
    def open(cls, client: str, study: Study, workspace: Path, job_id: str, simulated: bool) -> Host:
        """Only a simulator may take its data and policy from the job."""
        if simulated:
            folder = RunFolder(Path(study.folder)).work / "sites" if study.folder else workspace / DATA_FOLDER
            compute = study.settings.run.model_dump(exclude={"processes"})
            policy = SitePolicy(folder=str(folder), sharing="cases", share_local_models=True, **compute)
            return cls(client, study, policy, simulated, folder)
        policy = read_policy(workspace / SITE_FILE)
        return cls(client, study, policy, simulated, Path(policy.folder) / "studies" / safe_name(study.id or job_id))

    def admit(self, request: Request) -> None:
        """Refuse a task that is not part of this study, or that a real site has not agreed to."""
        training, variants = request.training, self.study.variants
        if training and (training.variant not in variants or training.arm not in variants[training.variant].arms):
            raise SiteFault("the task names no model of this study.")
        if self.simulated:
            return
        if request.sites != [self.client] or self.study.workers:
            raise SiteFault("a real site answers only for itself.")
        for settings in variants.values():
            for name in filter(is_import_path, (settings.model.name, *settings.arms)):
                if name not in self.policy.allow_imports:
                    raise SiteFault(f"the job names the code {name}, which is not in the site's allow_imports.")

    @cached_property
    def gate(self) -> Gate:
        log = None if self.simulated else Path(self.policy.folder) / "sent.jsonl"
        return Gate(self.policy, self.study.settings.federation, log)

    @cached_property
    def manifest(self) -> Manifest:
        settings = self.study.settings
        if not self.simulated:
            manifest = read_manifest([Path(self.policy.manifest)], as_one_site(settings))
            rename_site(manifest, self.client)
            return manifest
        if self.study.manifests:
            return read_manifest([Path(path) for path in self.study.manifests], settings)
        drawn = self.study_folder / "phantoms" / "manifest.csv"
        if not drawn.exists():
            from fedmolar.data.phantoms import write_cohort

            write_cohort(drawn.parent, settings.phantoms, only=None if self.study.workers else [self.client])
        return read_manifest([drawn], settings)

    @property
    def state_folder(self) -> Path:
        return self.study_folder / "work" / "state"

    def run_folder(self, site: str) -> RunFolder:
        """Where a site keeps its own scores and, if it is a real one, its models and report."""
        return RunFolder(self.study_folder / safe_name(site) if self.simulated else self.study_folder)

    def settings(self, variant: str | None = None) -> Settings:
        settings = self.study.variants[variant] if variant is not None else self.study.settings
        return testing_only(settings, self.client) if self.policy.test_only else settings

    def cases(self, site: str) -> pd.DataFrame:
        cases = self.manifest.cases
        own = cases[cases["site"] == site].reset_index(drop=True)
        if own.empty:
            raise SiteFault(f"there are no cases of {site} here.")
        return own

    def splits(self, site: str, fold: int, variant: str | None = None) -> np.ndarray:
        key = (site, variant, fold)
        if key not in self._splits:
            self._splits[key] = assign_splits(self.cases(site), self.settings(variant), fold).to_numpy(dtype=str)
        return self._splits[key]


def as_one_site(settings: Settings) -> Settings:
    """The settings for reading a real site's manifest, which is never dealt into simulated sites."""
    return settings.model_copy(update={"data": DataSettings(classes=settings.data.classes)})


def rename_site(manifest: Manifest, site: str) -> None:
    """A real site's cases go by the name that the federation knows it by."""
    if (named := manifest.cases["site"].nunique()) > 1:
        raise InputError(f"The site's manifest holds {named} sites. Keep only the rows of {site}.")
    manifest.cases["site"] = site
