"""A real, provisioned federation on this machine's loopback interface, with phantoms at each site."""

from __future__ import annotations

import os
import socket
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import yaml

from fedmolar.dental.phantoms import site_names, write_cohort
from fedmolar.deploy.admin import connect
from fedmolar.deploy.kits import provision, template
from fedmolar.errors import RunFailed
from fedmolar.processes import Supervised
from fedmolar.settings.schema import PhantomSettings
from fedmolar.site.policy import SITE_FILE
from fedmolar_analysis.files import write_text

_START_SECONDS = 120


class LoopbackFederation:
    """The server and each site as separate processes with mutual TLS. Leaving its context stops them.

    Args:
        folder: Where they write, which the caller holds.
        phantoms: The sites and their data.
        policy: Changes to every site's policy.
    """

    def __init__(self, folder: Path, phantoms: PhantomSettings, policy: dict[str, Any]) -> None:
        self.folder = folder.resolve()
        self._port = _free_port()
        self.kits = provision(_project(site_names(phantoms), self._port), self.folder / "kits")
        self._processes: dict[Path, Supervised] = {}
        for kit in self.kits.sites:
            manifest = write_cohort(self.folder / "data" / kit.name, phantoms, only=[kit.name])
            self.change_policy(kit, manifest=str(manifest), **policy)

    def change_policy(self, kit: Path, **changes: Any) -> None:
        """Write `changes` into the policy file of a site's `kit`."""
        policy = yaml.safe_load((kit / SITE_FILE).read_text(encoding="utf-8"))
        write_text(kit / SITE_FILE, yaml.safe_dump(policy | changes, sort_keys=False))

    def start(self) -> None:
        """Start whichever participants are not running, and wait until all sites are connected."""
        deadline = time.monotonic() + _START_SECONDS
        self._launch(self.kits.server, "server")
        while not _accepts_connections(self._port):
            self._pause(deadline)
        for kit in self.kits.sites:
            self._launch(kit, "client", f"uid={kit.name}")
        with connect(self.kits.admins[0], _START_SECONDS) as admin:
            while len(admin.connected_sites()) < len(self.kits.sites):
                self._pause(deadline)

    def stop(self, *kits: Path) -> None:
        """Kill the participants with these `kits`, or all."""
        with ExitStack() as stopping:
            for kit in kits or list(self._processes):
                stopping.callback(self._processes.pop(kit).stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _launch(self, kit: Path, role: str, *variables: str) -> None:
        """What the kit's own start script runs, without its loop that restarts a stopped process."""
        if kit in self._processes:
            return
        command = [sys.executable, "-m", f"nvflare.private.fed.app.{role}.{role}_train", "-m", str(kit)]
        command += [
            "-s",
            f"fed_{role}.json",
            "--set",
            "secure_train=true",
            "config_folder=config",
            "org=poc",
            *variables,
        ]
        home = self.folder / "home"
        home.mkdir(exist_ok=True)
        self._processes[kit] = Supervised(command, self.folder / f"{kit.name}.log", kit, _home_environment(home))

    def _pause(self, deadline: float) -> None:
        for kit, process in self._processes.items():
            if not process.running:
                raise RunFailed(f"{kit.name} {process.ending} while starting. Its log is {self.folder / kit.name}.log.")
        if time.monotonic() > deadline:
            raise RunFailed(f"The federation did not start in {_START_SECONDS} s. Its logs are in {self.folder}.")
        time.sleep(0.5)


def _home_environment(home: Path) -> dict[str, str]:
    """Keeps NVFlare's settings out of the user's own home folder. Downloaded weights and tokens are still found."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "HF_HOME": os.environ.get("HF_HOME", str(cache / "huggingface")),
        "TORCH_HOME": os.environ.get("TORCH_HOME", str(cache / "torch")),
    }


def trial_project(sites: list[str], admin: str) -> dict[str, Any]:
    """Return a project of these `sites` and this `admin` on a free loopback port, for someone else to start."""
    project = _project(sites, _free_port())
    project["participants"][-1]["name"] = admin
    return project


def _project(sites: list[str], port: int) -> dict[str, Any]:
    project = yaml.safe_load(template("project.yml"))
    project["participants"] = [
        # Under any other name NVFlare's server listens on every interface.
        {"name": "localhost", "type": "server", "org": "poc", "fed_learn_port": port},
        *({"name": site, "type": "client", "org": "poc"} for site in sites),
        {"name": "coordinator@example.org", "type": "admin", "org": "poc", "role": "project_admin"},
    ]
    return project


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
