"""What one NVFlare client has to work with: the plan, the site's policy, its data and its folders.

In a simulation one client may stand in for any site.
"""

from __future__ import annotations

import gc
import hmac
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from filelock import FileLock

from fedmolar.data.snapshot import SNAPSHOT_FILE, SiteData, Snapshot
from fedmolar.data.splits import TEST
from fedmolar.dental.classes import task_of
from fedmolar.models.tensor_files import Arrays
from fedmolar.progress import showing
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import ComputeCost
from fedmolar.protocol.plan import StudyPlan, Training, testing_only
from fedmolar.protocol.tasks import Request
from fedmolar.runs.folder import DATA_FOLDER, RunFolder
from fedmolar.runs.upgrade import TOLD_HASH
from fedmolar.settings.schema import Settings
from fedmolar.site.folder import open_site_folder, site_secret
from fedmolar.site.policy import SITE_FILE, SitePolicy, read_policy
from fedmolar.site.redaction import redact
from fedmolar.site.sharing import Gate, Outgoing
from fedmolar_analysis.files import read_json, safe_name
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.task import Task

_Kept = TypeVar("_Kept")
_Asked = TypeVar("_Asked", bound=Request)


@dataclass
class SiteContext:
    """One client's view of one job.

    Attributes:
        client: Its name in NVFlare, which is a real site's own.
        study_folder: Where it keeps all of the study, across jobs.
        kit: A real site's startup kit.
        tick: Called during long work; it raises if the job was aborted.
        update_filter: Applies `privacy.filter`, as `flare.privacy.filtered` does.
        last_cost: Of its last task on a device, which tells its own report what it computed on.
        keys: A real site's exchange keys in this job, which `site.keys` reads and writes.
        used_masks: What it has masked with them.
    """

    client: str
    plan: StudyPlan
    policy: SitePolicy
    simulated: bool
    study_folder: Path
    kit: Path | None = None
    tick: Callable[[], None] = lambda: None
    update_filter: Callable[..., Arrays] | None = None
    last_cost: ComputeCost | None = None
    keys: dict[str, Any] = field(default_factory=dict, repr=False)
    used_masks: set[str] = field(default_factory=set)
    _kept: dict[Callable[..., Any], Any] = field(default_factory=dict)

    @classmethod
    def open(cls, client: str, plan: StudyPlan, workspace: Path, job_id: str, simulated: bool) -> SiteContext:
        """Return the context of `client` in the job `job_id` of `plan`.

        A real site reads its policy in its kit, the `workspace`. Only a `simulated` one takes it from the job.
        """
        if not simulated:
            policy = read_policy(workspace / SITE_FILE)
            open_site_folder(workspace, Path(policy.folder))
            folder = Path(policy.folder) / "studies" / safe_name(plan.id or job_id)
            return cls(client, plan, policy, False, folder, kit=workspace)
        if plan.folder:
            folder = RunFolder(Path(plan.folder)).site_work
        else:
            # Clients that stand in for each other, or read one manifest, must all see the same data.
            folder = (workspace.parent if plan.workers or plan.manifests else workspace) / DATA_FOLDER
        compute = plan.settings.run.model_dump(exclude={"processes"})
        policy = SitePolicy(folder=str(folder), sharing="cases", share_local_models=True, **compute)
        return cls(client, plan, policy, True, folder)

    def kept(self, make: Callable[[SiteContext], _Kept]) -> _Kept:
        """Return the one thing that `make` gives for this context. It is kept between tasks, being slow to make."""
        if make not in self._kept:
            self._kept[make] = make(self)
        return self._kept[make]

    def release_memory(self) -> None:
        """Let go of all that is kept, on the device too, for other processes to use."""
        self._kept.clear()
        gc.collect()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()

    @property
    def hides_training_cases(self) -> bool:
        """Whether no reply may show a trace of them. Never in a simulation, whose own folder describes every case."""
        return self.plan.private and not self.simulated

    @property
    def shares_noise(self) -> bool:
        """Whether the site adds only its share of the noise. A roster that nobody here approved may be invented."""
        return self.plan.secure and (self.simulated or self.policy.require_approval)

    @cached_property
    def gate(self) -> Gate:
        """The way out for all that this client sends."""
        folder, plan = Path(self.policy.folder), self.plan
        redaction = partial(redact, data=lambda: self.data(self.client)) if self.hides_training_cases else None
        log, bounded = (None, False) if self.simulated else (folder / "sent.jsonl", plan.bounded)
        return Gate(self.policy, plan.settings.federation, log, plan.secure, plan.private, redaction, bounded)

    @cached_property
    def snapshot(self) -> Snapshot:
        """The checked data. A real site reads them afresh in each process, so that it notices any change."""
        if not self.simulated:
            return self._check_data()
        file = self.study_folder / SNAPSHOT_FILE  # The first process checks them, and every later one reads that.
        self.study_folder.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                self._check_data().write(file)
        return Snapshot.read(file)

    @property
    def task(self) -> Task:
        """What the study classifies."""
        return task_of(self.snapshot.classes, self.plan.settings.data.ordered)

    def rarest(self, labels: np.ndarray) -> int:
        """Return how many of `labels` are of their rarest class, which `min_cases` is held against; 0 for one class."""
        counts = np.unique(labels, return_counts=True)[1]
        return int(counts.min()) if len(counts) > 1 else 0

    @property
    def state_folder(self) -> Path:
        """Holds a folder for each model that is being trained."""
        return self.study_folder / "work" / "state"

    @property
    def cache_folder(self) -> Path:
        """Holds preprocessed images and features, for all studies."""
        return Path(self.policy.cache or Path(self.policy.folder) / "cache")

    def privacy_folder(self, site: str) -> Path:
        """Return where `site` keeps what it must remember of a study, whatever the server says is finished."""
        return self.run_folder(site).work / "privacy"

    def noisy_folder(self, site: str, model: str) -> Path:
        """Return where `site` stores its noisy answers about the `model` with this key."""
        return self.privacy_folder(site) / model / "noisy"

    def run_folder(self, site: str) -> RunFolder:
        """Return where `site` keeps its own scores and, if it is a real one, its models and report."""
        return RunFolder(self.study_folder / safe_name(site) if self.simulated else self.study_folder)

    @property
    def settings(self) -> Settings:
        """The study's, with what is the site's own to say: whether it trains, and what its manifest's columns mean."""
        settings = testing_only(self.plan.settings, self.client) if self.policy.test_only else self.plan.settings
        if self.simulated:
            return settings
        own = self.policy.model_dump(include={"columns", "one_image_per_patient"})
        return settings.model_copy(update={"data": settings.data.model_copy(update=own)})

    def data(self, site: str) -> SiteData:
        """Return the cases of `site`."""
        if site not in self.snapshot.sites:
            raise SendableError(f"there are no cases of {site} here.")
        return self.snapshot.sites[site]

    def data_hash(self, site: str) -> str:
        """Return the hash of the cases of `site` that may leave it.

        Whoever knows all patients but one could test a guess against a plain hash. A real site's is keyed, and so
        shows only whether its data have changed.
        """
        plain, told = self.data(site).data_hash, self.privacy_folder(site) / TOLD_HASH
        if self.simulated or (told.exists() and read_json(told) == plain):
            return plain
        return hmac.new(site_secret(Path(self.policy.folder)).encode(), plain.encode(), "sha256").hexdigest()

    def splits(self, site: str, training: Training) -> np.ndarray:
        """Return the split of each case of `site`, for the model `training`."""
        splits = self.data(site).splits[training.fold]
        return np.full(len(splits), TEST) if self.plan.left_out.get(training.variant) == site else splits

    def rows(self, site: str, training: Training, *splits: str) -> dict[str, np.ndarray]:
        """Return the places of the cases in `splits` for `training`: those of `site`, or of each site that it pools."""
        sites = self.plan.training_sites(training.variant, self.plan.sites) if site == POOLED else [site]
        return {name: np.flatnonzero(np.isin(self.splits(name, training), splits)) for name in sorted(sites)}

    def _check_data(self) -> Snapshot:
        """Where no `fedmolar run` has done so: at a real site, and in a simulator started by hand."""
        from fedmolar.dental.phantoms import write_cohort
        from fedmolar.dental.study_data import load_data

        plan, settings = self.plan, self.settings
        if not self.simulated:
            # Warnings name patients and files, and NVFlare's log is no place for those.
            with showing(wanted=False):
                return load_data([Path(self.policy.manifest)], settings, site=self.client)
        if plan.manifests:
            return load_data([Path(path) for path in plan.manifests], settings)
        own = None if plan.workers else self.client
        manifest = write_cohort(self.study_folder / "phantoms", settings.phantoms, [own] if own else None)
        return load_data([manifest], settings, site=own)


@dataclass(frozen=True)
class Order(Generic[_Asked]):
    """What a handler is given: one request to one site.

    Attributes:
        arrays: The weights that came with the request.
        stream: Sends a point of a model's curve while the task is still running.
    """

    context: SiteContext
    request: _Asked
    site: str
    arrays: Arrays = field(default_factory=dict)
    stream: Callable[[Training, Outgoing], None] = lambda training, outgoing: None
