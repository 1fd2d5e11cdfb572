"""`fedmolar poc`: provision, start, submit, report and stop, all on this machine."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from joblib import cpu_count

from fedmolar.imports import slow_imports
from fedmolar.progress import phase, say
from fedmolar.runs.folder import DATA_FOLDER, RunFolder
from fedmolar.settings.loading import load_settings, validated
from fedmolar.site.policy import SitePolicy
from fedmolar.strategies import CENTRALIZED
from fedmolar_analysis.folders import holding

_COHORT = ("phantoms.sites=3", "phantoms.scale=1")


def run_trial(out: Path, sharing: str, config: str, overrides: Sequence[str]) -> RunFolder:
    """Run a study on a provisioned federation of phantom sites on loopback, and return its run folder.

    Args:
        out: A new or empty folder for the kits, the sites' data and the run.
        sharing: The level that the sites allow.
        config: A preset, or a YAML file of settings.
        overrides: Texts of `--set`.
    """
    settings = load_settings(config, [*_COHORT, *overrides])
    if settings.arms != (CENTRALIZED,):  # Left for `submit` to refuse.
        settings = settings.model_copy(update={"arms": tuple(arm for arm in settings.arms if arm != CENTRALIZED)})
    threads = settings.run.threads or max(1, cpu_count(only_physical_cores=True) // settings.phantoms.sites)
    policy = {"sharing": sharing, "threads": threads, "device": settings.run.device}
    if "exact_personal" in settings.arms and not settings.privacy.secure_sum:
        policy["share_local_models"] = True  # Without it, the sites would refuse that arm.
    validated(SitePolicy, policy)
    with holding(out, "poc", private=True):
        # Before the imports below, because matplotlib writes its font cache as it is imported.
        os.environ["MPLCONFIGDIR"] = str(out.resolve() / "home" / "matplotlib")
        with slow_imports():
            from fedmolar.api.submit import submit_study
            from fedmolar.deploy.loopback import LoopbackFederation

        say(f"Provisioning a server and {settings.phantoms.sites} sites in {out}.")
        with phase("Running the federation"), LoopbackFederation(out, settings.phantoms, policy) as federation:
            federation.start()
            run = submit_study(federation.kits.admins[0], out / "run", settings, [], resume=False)
    for kit in federation.kits.sites:
        say(f"{kit.name} keeps its log, models and own report in {kit / DATA_FOLDER}.")
    return run
