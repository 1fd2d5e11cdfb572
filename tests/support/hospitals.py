"""Real sites in memory, with kits whose keys are signed by one root. A test may conduct a study, or play the server."""

import shutil
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa
from nvflare.lighter.utils import Identity, generate_cert, serialize_cert, serialize_pri_key

from fedmolar.deploy.admin import JobEnd, JobState
from fedmolar.protocol.envelopes import Envelope, unpack_answers
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.tasks import AcceptRoster, OfferKey, Propose, WriteOwnReport
from fedmolar.runs.folder import JOB_RESULTS, RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.runs.provenance import new_run_info
from fedmolar.server.coordinator import conduct_study
from fedmolar.settings import load_settings
from fedmolar.site.approvals import Approvals
from fedmolar.site.policy import SITE_FILE, read_policy
from fedmolar.site.tasks import HANDLERS
from support.commands import overrides
from support.memory import UNATTENDED, MemoryFederation, open_site

SITES = ("site-1", "site-2", "site-3")


@cache
def key_of(name):
    return rsa.generate_private_key(65537, 2048)


def certificate(name, key=None, root="root", **validity):
    public = key_of(key or name).public_key()
    return serialize_cert(generate_cert(Identity(name), Identity("root"), key_of(root), public, **validity))


def study(sites=SITES, id="study", **settings):
    return StudyPlan(id=id, sites=sites, settings=load_settings("demo", overrides(**settings)))


class Hospitals:
    def __init__(self, folder, manifests, **policy):
        self.folder, self.manifests, self.jobs = folder, manifests, 0
        for site in manifests:
            for part in ("local", "startup"):
                (folder / site / part).mkdir(parents=True)
            self.set_policy(site, **policy)
            self.issue_key(site)

    def issue_key(self, site, key=None):
        startup = self.folder / site / "startup"
        (startup / "client.key").write_bytes(serialize_pri_key(key_of(key or site)))
        (startup / "client.crt").write_bytes(certificate(site, key))
        (startup / "rootCA.pem").write_bytes(certificate("root"))

    def set_policy(self, site, **policy):
        policy = {"manifest": str(self.manifests[site]), "device": "cpu", "threads": 1} | UNATTENDED | policy
        (self.folder / site / "local" / "fedmolar.yaml").write_text(yaml.safe_dump(policy))

    def own_folder(self, site):
        return Path(read_policy(self.folder / site / SITE_FILE).folder)

    def approve(self, *sites, unbounded=False):
        """Approve every study that has asked."""
        for approvals in (Approvals(self.own_folder(site)) for site in sites or self.federation.clients):
            for code in approvals.proposals():
                approvals.decide(code, True, unbounded)

    def last_error(self, site):
        return (self.own_folder(site) / "errors.log").read_text().splitlines()[-1]

    def start_job(self, plan, before=None, **other_plans):
        """A site named in `other_plans` is given that one."""
        self.jobs += 1
        self.federation = MemoryFederation(before)
        for site in plan.sites:
            own = other_plans.get(site, plan)
            self.federation.clients[site] = open_site(site, own, self.folder / site, f"job-{self.jobs}")

    def conduct(self, plan, before=None, files=None, reports=False):
        """Run or resume the study, and return why it failed. Sites' own `reports` take long."""
        self.start_job(plan, before)
        self.run = RunFolder(self.folder / "server" / plan.id)
        self.run.work.mkdir(parents=True, exist_ok=True)
        info = self.run.read_info() if self.run.info_file.exists() else new_run_info(plan.settings, simulated=False)
        with pytest.MonkeyPatch.context() as patch:
            if not reports:
                patch.setitem(HANDLERS, (WriteOwnReport, None), HANDLERS[Propose, None])
                patch.setattr("fedmolar.reporting.completion.preview", lambda *_: ("", None))
            return conduct_study(plan, self.run, self.federation, Progress(self.run, info), files)

    def connect(self, *_):
        """For `submit`, in place of its connection to NVFlare's server."""
        return nullcontext(_Admin(self))

    def ask(self, site, request, arrays=None, finished=()):
        packet = self.federation.exchange(
            request.task, [site], Envelope(request, [site], arrays or {}, finished).pack()
        )
        return unpack_answers(packet, request, [site])[site]

    def offers(self):
        return {site: self.ask(site, OfferKey()).reply.offer for site in self.federation.clients}

    def agree_on_keys(self):
        offers = self.offers()
        for site in offers:
            self.ask(site, AcceptRoster(offers=offers))


class _Admin:
    def __init__(self, hospitals):
        self._hospitals = hospitals

    def connected_sites(self):
        return list(self._hospitals.manifests)

    def submit(self, plan, files=None):
        self._hospitals.conduct(plan, files=files)
        return "job"

    def job_state(self, _):
        return JobState.FINISHED

    def follow(self, *_):
        return JobEnd(aborted=False, description="finished")

    def download(self, _, folder):
        shutil.copytree(self._hospitals.run.path, folder / JOB_RESULTS)
        return folder
