"""A federation in this process. The server and the site are the product's own; only NVFlare is left out."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock

import pytest
import yaml

import fedmolar
from fedmolar.api import run as run_workflow
from fedmolar.errors import RunFailed
from fedmolar.flare.privacy import filtered
from fedmolar.protocol.envelopes import Packet, SiteFailure
from fedmolar.runs.progress import Progress
from fedmolar.server.coordinator import conduct_study
from fedmolar.site.answering import answer
from fedmolar.site.context import SiteContext
from support.commands import overrides

TINY_NETWORK = "support.own_code:tiny_network"
FROZEN = {"model__name": "small_resnet", "model__layer": "4", "model__grid": 2}
UNATTENDED = {"require_approval": False, "allow_unbounded": True}


@dataclass
class Exchange:
    sites: list
    sent: Packet
    answered: Packet = None

    @property
    def kind(self):
        return self.sent.record["task"]

    @property
    def request(self):
        return self.sent.record["request"]

    def is_about(self, **training):
        return training.items() <= self.request.get("training", {}).items()


@dataclass
class MemoryFederation:
    """`before` sees each exchange first, and may change it, or raise to play a fault."""

    before: object = None
    clients: dict = field(default_factory=dict)  # SiteContext by site; under None, one that stands in for all.
    log: list = field(default_factory=list)
    scalars: list = field(default_factory=list)
    stopped: bool = False
    lock: object = field(default_factory=Lock)

    def exchange(self, task, sites, packet):
        with self.lock:
            if self.stopped:
                raise RunFailed("The study was stopped.")
            exchange = Exchange(list(sites), over_the_wire(packet))
            if self.before:
                self.before(exchange)
            context = self.clients.get(sites[0]) or self.clients[None]
            exchange.answered = over_the_wire(answer(context, over_the_wire(exchange.sent), "job", self.log_scalars))
            self.log.append(exchange)
            return exchange.answered

    def log_scalars(self, run, figures, step):
        self.scalars.append((run, figures, step))

    def stop(self):
        self.stopped = True

    def exchanges(self, kind, **training):
        return [exchange for exchange in self.log if exchange.kind == kind and exchange.is_about(**training)]


def open_site(client, plan, workspace, job="job", simulated=False):
    context = SiteContext.open(client, plan, workspace, job, simulated)
    context.update_filter = filtered
    return context


def over_the_wire(packet):
    return Packet(json.loads(json.dumps(packet.record)), {name: array.copy() for name, array in packet.arrays.items()})


@contextmanager
def simulator_in_memory(before=None):
    """Within it, a study that would start NVFlare's simulator runs on the federation that is yielded."""
    federation = MemoryFederation(before)

    @contextmanager
    def simulate(plan, run, *_, **__):
        federation.clients[None] = open_site(plan.workers[0], plan, run.path, simulated=True)
        if failure := conduct_study(plan, run, federation, Progress(run, run.read_info())):
            raise RunFailed(failure)
        yield

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_workflow, "simulate", simulate)
        yield federation


def run_in_memory(out, manifest=None, *, resume=False, before=None, report=False, config="demo", **settings):
    """`fedmolar run` or `demo` with the tiny settings. Returns the federation, which holds all that was said."""
    changes = overrides(**{"model__name": TINY_NETWORK} | settings)
    with simulator_in_memory(before) as federation, pytest.MonkeyPatch.context() as patch:
        if not report:
            patch.setattr("fedmolar.reporting.build.build_report", lambda *_, **__: None)
        fedmolar.run_study(manifest, out, config=config, settings=changes, resume=resume, progress=False)
    return federation


def failing_after(exchanges):
    """For `before`: the connection breaks once so many exchanges have been made."""
    made = iter(range(exchanges))

    def before(exchange):
        if next(made, None) is None:
            raise SiteFailure(exchange.sites, "lost its connection.")

    return before


def real_sites(folder, plan, **policies):
    """A federation of sites that each follow a policy file of their own, given as text by the site's name."""
    federation = MemoryFederation()
    for site, policy in policies.items():
        (folder / site / "local").mkdir(parents=True, exist_ok=True)
        (folder / site / "local" / "fedmolar.yaml").write_text(yaml.safe_dump(UNATTENDED | yaml.safe_load(policy)))
        federation.clients[site] = open_site(site, plan, folder / site)
    return federation
