"""`fedmolar poc`: provision, start, submit, approve, report and stop, all on this machine."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from joblib import cpu_count

from fedmolar.imports import slow_imports
from fedmolar.progress import phase, say
from fedmolar.runs.folder import RunFolder
from fedmolar.settings.loading import validated
from fedmolar.settings.schema import Settings
from fedmolar.site.approvals import Approvals
from fedmolar.site.policy import SITE_FILE, SitePolicy, read_policy
from fedmolar_analysis.folders import holding, refuse_taken


def rehearse(manifests: Sequence[Path], out: Path, settings: Settings, sharing: str) -> RunFolder:
    """Run a study on a provisioned federation on loopback, at which each site approves it, and return its run folder.

    Args:
        manifests: The data, of which each site gets its own rows. Without any, the sites draw phantoms.
        out: A new or empty folder for the kits, the sites' manifests and records, and the run.
        settings: The study.
        sharing: The level that the sites allow.
    """
    refuse_taken(out)
    validated(SitePolicy, {"sharing": sharing})
    with slow_imports():
        from fedmolar.api.approval import decide_on_study
        from fedmolar.api.forecast import announce
        from fedmolar.api.preflight import check_settings, with_absolute_paths
        from fedmolar.api.submit import submit_study
        from fedmolar.dental.study_data import load_data
        from fedmolar.deploy.loopback import LoopbackFederation, own_policy
        from fedmolar.protocol.plan import without_pooling

    def approve(kits: Sequence[Path]) -> None:
        for kit in kits:
            for code, proposal in Approvals(Path(read_policy(kit / SITE_FILE).folder)).proposals().items():
                if not proposal.approved:
                    lines = list(decide_on_study(kit, code, approve=True, unbounded=True))
                    say("\n".join([f"The staff of {kit.name} approve the study.", *(lines if kit == kits[0] else ())]))

    data = load_data(manifests, settings) if manifests else None
    sizes = [len(own.cases) for own in data.sites.values()] if data else []
    settings = without_pooling(with_absolute_paths(settings))
    announce(settings, sizes)
    check_settings(settings, fetch_weights=False)
    sites = len(sizes) or settings.phantoms.sites
    policy = own_policy(settings) | {
        "sharing": sharing,
        "threads": settings.run.threads or max(1, cpu_count(only_physical_cores=True) // sites),
        # Without it, the sites would refuse that arm, or any study of one site.
        "share_local_models": sites == 1 or ("exact_personal" in settings.arms and not settings.privacy.secure_sum),
    }
    with holding(out, "poc", private=True):
        say(f"Provisioning a server and {sites} sites in {out}.")
        with (
            phase("Running the federation"),
            LoopbackFederation(out, data or settings.phantoms, policy, settings.analysis.subgroups) as federation,
        ):
            federation.start()
            kits = federation.kits
            run = submit_study(
                kits.admins[0], out / "run", settings, name=out.resolve().name, meanwhile=partial(approve, kits.sites)
            )
    for kit in kits.sites:
        for report in Path(read_policy(kit / SITE_FILE).folder).glob("studies/*/report.html"):
            say(f"The own report of {kit.name}: {report}")
    return run
