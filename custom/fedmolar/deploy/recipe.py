"""A study's job as an NVFlare Recipe, and what `SimEnv` and `PocEnv` each need to run it."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import yaml
from joblib import cpu_count
from nvflare.lighter.ctx import ProvisionContext
from nvflare.lighter.entity import Project
from nvflare.lighter.spec import Builder
from nvflare.recipe import PocEnv, SimEnv
from nvflare.recipe.spec import ExecEnv, Recipe

from fedmolar.data.snapshot import Snapshot
from fedmolar.deploy.loopback import own_policy, trial_project, write_site_data
from fedmolar.errors import InputError
from fedmolar.flare import jobs
from fedmolar.progress import showing
from fedmolar.protocol.plan import STUDY_FILE, StudyPlan, study_id, without_pooling
from fedmolar.settings.schema import Settings
from fedmolar.site.policy import SITE_FILE
from fedmolar_analysis.files import safe_name, write_json, write_text

_BARE_SIMULATOR_CLIENTS = ("site-1", "site-2")  # What `nvflare simulator` starts for a job that names none.
_OUR_PROJECT = "fedmolar_project"


class PlannedRecipe(Recipe):
    """Fits a study to the environment that it is run in.

    Args:
        name: The job's.
        study: Its settings, sites and manifests.
        data: The cases of those manifests, or None for phantoms.
    """

    def __init__(self, name: str, study: StudyPlan, data: Snapshot | None) -> None:
        self._study, self._data = study, data
        # FedJob takes files by their paths, and reads them only when the job is run or exported.
        self._files = Path(tempfile.mkdtemp(prefix="fedmolar-"))
        weakref.finalize(self, shutil.rmtree, self._files, ignore_errors=True)
        write_text(self._files / "README", jobs.CUSTOM_README)
        job = jobs.new_job(name)
        for add_file in (job.add_file_to_server, job.add_file_to_clients):
            add_file(str(self._files / STUDY_FILE), app_folder_type="config")
            add_file(str(self._files / "README"))
        super().__init__(job)
        self._simulate(_BARE_SIMULATOR_CLIENTS)

    def process_env(self, env: ExecEnv) -> None:
        """Fit the job to `env`. NVFlare calls this before it runs or exports a recipe."""
        if isinstance(env, SimEnv):
            self._simulate(env.clients or [f"site-{number + 1}" for number in range(env.num_clients)])
        elif isinstance(env, PocEnv):
            with showing():
                settings = without_pooling(self._study.settings)
            plan = StudyPlan(id=study_id(self.name), sites=self._study.sites, settings=settings)
            plan.check()
            self._give_project(env, plan.sites)
            self._use(plan, simulated=False)
        else:
            raise InputError("This recipe runs in SimEnv and PocEnv. For real sites, use `fedmolar submit`.")

    def _shared_by(self, processes: int) -> Settings:
        """The study's settings, with this machine's cores shared among `processes` unless they name the threads."""
        settings = self._study.settings
        threads = settings.run.threads or max(1, cpu_count(only_physical_cores=True) // processes)
        run = settings.run.model_copy(update={"threads": threads, "processes": processes})
        return settings.model_copy(update={"run": run})

    def _simulate(self, clients: Sequence[str]) -> None:
        changes = {"workers": tuple(clients), "settings": self._shared_by(len(clients))}
        self._use(self._study.model_copy(update=changes), simulated=True)

    def _use(self, plan: StudyPlan, simulated: bool) -> None:
        write_json(self._files / STUDY_FILE, plan.model_dump(mode="json"))
        jobs.fit_job(self._job, plan, simulated)

    def _give_project(self, env: PocEnv, sites: Sequence[str]) -> None:
        """PocEnv provisions and starts in one step, so only a builder in its project can put data into the kits."""
        if env.use_he or env.docker_image or env.project_conf_path not in ("", env.get_extra_prop(_OUR_PROJECT)):
            raise InputError("This recipe writes PocEnv's project. Leave out use_he, docker_image, project_conf_path.")
        if awkward := [site for site in sites if site != safe_name(site) or site in ("server", "localhost")]:
            raise InputError(f"NVFlare cannot name a client {awkward[0]}. Rename that site, or use SimEnv.")
        if env.num_clients != len(sites) or set(env.clients or sites) != set(sites):
            raise InputError(
                f"Each of the sites {', '.join(sites)} is a client. Write PocEnv(num_clients={len(sites)})."
            )
        folder = self._files / "sites"
        shutil.rmtree(folder, ignore_errors=True)
        settings = self._shared_by(len(sites))
        # The data are the caller's own, so the sites allow all.
        allowed = {"sharing": "cases", "share_local_models": True, "require_approval": False, "allow_unbounded": True}
        policy = own_policy(settings) | allowed | {"manifest": "data/manifest.csv"}
        for site in sites:
            write_site_data(folder / site / "data", site, self._data or settings.phantoms, settings.analysis.subgroups)
            write_text(folder / site / SITE_FILE.name, yaml.safe_dump(policy))
        project = trial_project(list(sites), env.username)
        project["builders"].append({"path": f"{__name__}.{SiteFiles.__name__}", "args": {"folder": str(folder)}})
        write_text(self._files / "project.yml", yaml.safe_dump(project))
        env.project_conf_path = env.extra[_OUR_PROJECT] = str(self._files / "project.yml")


class SiteFiles(Builder):
    """Copies `folder/SITE` into each site's kit."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def build(self, project: Project, ctx: ProvisionContext) -> None:
        """Copy each site's files, as NVFlare provisions the `project` into the folders of `ctx`."""
        for site in project.get_clients():
            shutil.copytree(self._folder / site.name, ctx.get_local_dir(site), dirs_exist_ok=True)
