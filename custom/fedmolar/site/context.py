"""What one NVFlare client has to work with: the plan, the site's policy, its data and its folders.

In a simulation one client may stand in for any site.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock

from fedmolar.data.snapshot import SNAPSHOT_FILE, SiteData, Snapshot
from fedmolar.data.splits import TEST
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.protocol.envelopes import Envelope
from fedmolar.protocol.plan import StudyPlan, Training, testing_only
from fedmolar.runs.folder import DATA_FOLDER, RunFolder
from fedmolar.settings.schema import FederationSettings, Settings
from fedmolar.site.concealment import Concealment
from fedmolar.site.faults import SiteFault
from fedmolar.site.policy import SITE_FILE, SitePolicy, read_policy
from fedmolar.site.sharing import Gate
from fedmolar_analysis.files import safe_name
from fedmolar_analysis.roles import POOLED


@dataclass
class SiteContext:
    client: str
    plan: StudyPlan
    policy: SitePolicy
    simulated: bool
    study_folder: Path
    snapshot_file: Path
    tick: Callable[[], None] = lambda: None  # Called during long work; it raises if the job was aborted.
    kit: Path | None = None  # A real site's startup kit.

    @classmethod
    def open(cls, client: str, plan: StudyPlan, workspace: Path, job_id: str, simulated: bool) -> SiteContext:
        """Read the site's policy. Only a simulator may take its data and policy from the job."""
        if not simulated:
            policy = read_policy(workspace / SITE_FILE)
            folder = Path(policy.folder) / "studies" / safe_name(plan.id or job_id)
            # One for each job, so that the job that resumes a study sees whether the data have changed.
            # The server names the job, and must not get other settings the keys or the split of an earlier one.
            snapshot_file = folder / "work" / f"{safe_name(job_id)}-{plan.terms[:32]}" / SNAPSHOT_FILE
            return cls(client, plan, policy, False, folder, snapshot_file, kit=workspace)
        if plan.folder:
            folder = RunFolder(Path(plan.folder)).site_work
        else:
            # Clients that stand in for each other, or read one manifest, must all see the same data.
            folder = (workspace.parent if plan.workers or plan.manifests else workspace) / DATA_FOLDER
        compute = plan.settings.run.model_dump(exclude={"processes"})
        policy = SitePolicy(folder=str(folder), sharing="cases", share_local_models=True, **compute)
        return cls(client, plan, policy, True, folder, folder / SNAPSHOT_FILE)

    def admit(self, envelope: Envelope) -> None:
        """Refuse a task that is not part of this study, or that a real site has not agreed to."""
        variants = self.plan.variants
        for training in envelope.request.trainings:
            if training.variant not in variants or training.arm not in variants[training.variant].arms:
                raise SiteFault("the task names no model of this study.")
            if training.fold not in self.plan.settings.split.chosen_folds:
                raise SiteFault("the task names no fold of this study.")
            architecture = getattr(envelope.request, "architecture", None)
            if architecture and architecture.name != variants[training.variant].model.name:
                raise SiteFault("the task names another network than the study does.")
        if self.simulated:
            return
        if list(envelope.sites) != [self.client] or self.plan.workers:
            raise SiteFault("a real site answers only for itself.")
        if self.client not in self.plan.sites:
            raise SiteFault("it is not one of the study's sites.")
        for settings in variants.values():
            for name in filter(is_import_path, (settings.model.name, *settings.arms)):
                if name not in self.policy.allow_imports:
                    raise SiteFault(f"the job names the code {name}, which is not in the site's allow_imports.")
        try:
            self.plan.check_protection(real_sites=True)
        except InputError as error:
            raise SiteFault(f"it refuses the study. {error}") from None
        if not self._planned.issuperset(envelope.request.trainings):
            raise SiteFault("the task names no model of this study.")

    @cached_property
    def _planned(self) -> set[Training]:
        return set(self.plan.trainings(self.plan.sites))

    @property
    def hides_training_cases(self) -> bool:
        """Never in a simulation, whose own folder describes every case."""
        return self.plan.private and not self.simulated

    @cached_property
    def gate(self) -> Gate:
        log = None if self.simulated else Path(self.policy.folder) / "sent.jsonl"
        return self.gate_for(self.plan.settings.federation, log)

    def gate_for(self, asked: FederationSettings, log: Path | None) -> Gate:
        plan, concealment = self.plan, None
        if self.hides_training_cases:
            concealment = Concealment(lambda: self.data(self.client), Path(self.policy.folder))
        return Gate(self.policy, asked, log, plan.secure, plan.private, concealment)

    @cached_property
    def snapshot(self) -> Snapshot:
        """The first process that needs the data checks them; every later one reads what it saw."""
        self.snapshot_file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.snapshot_file.with_suffix(".lock")):
            if not self.snapshot_file.exists():
                from fedmolar.site.intake import take_snapshot

                take_snapshot(self).write(self.snapshot_file)
        return Snapshot.read(self.snapshot_file)

    @property
    def state_folder(self) -> Path:
        return self.study_folder / "work" / "state"

    @property
    def job_folder(self) -> Path:
        return self.snapshot_file.parent

    def privacy_folder(self, site: str) -> Path:
        """What the site must remember of a study, whatever the server says is finished."""
        return self.run_folder(site).work / "privacy"

    @property
    def cache_folder(self) -> Path:
        return Path(self.policy.cache or Path(self.policy.folder) / "cache")

    def run_folder(self, site: str) -> RunFolder:
        """Where a site keeps its own scores and, if it is a real one, its models and report."""
        return RunFolder(self.study_folder / safe_name(site) if self.simulated else self.study_folder)

    def illustrated_run(self, site: str) -> RunFolder | None:
        """The folder, on this machine, of a report that can show the site's images. A bare simulator's cannot."""
        if not self.simulated:
            return self.run_folder(site)
        return RunFolder(Path(self.plan.folder)) if self.plan.folder else None

    def settings(self, variant: str | None = None) -> Settings:
        settings = self.plan.variants[variant] if variant is not None else self.plan.settings
        return testing_only(settings, self.client) if self.policy.test_only else settings

    def data(self, site: str) -> SiteData:
        if site not in self.snapshot.sites:
            raise SiteFault(f"there are no cases of {site} here.")
        return self.snapshot.sites[site]

    def splits(self, site: str, training: Training) -> np.ndarray:
        splits = self.data(site).splits[training.fold]
        return np.full(len(splits), TEST) if self.plan.left_out.get(training.variant) == site else splits

    def rows(self, site: str, training: Training, *splits: str) -> dict[str, np.ndarray]:
        """The places of a site's cases in these splits. The pooled site has those of every training site."""
        sites = self.plan.training_sites(training.variant, self.plan.sites) if site == POOLED else [site]
        return {name: np.flatnonzero(np.isin(self.splits(name, training), splits)) for name in sorted(sites)}
