"""A real, provisioned federation on this machine's loopback interface, with phantoms or a user's own data."""

from __future__ import annotations

import os
import re
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from fedmolar.data.snapshot import Snapshot
from fedmolar.dental.phantoms import site_names, write_cohort
from fedmolar.deploy.admin import connect
from fedmolar.deploy.kits import provision, template
from fedmolar.errors import RunFailed
from fedmolar.imports import is_import_path
from fedmolar.processes import Supervised
from fedmolar.settings.loading import variants_of
from fedmolar.settings.schema import PhantomSettings, Settings
from fedmolar.site.policy import SITE_FILE
from fedmolar_analysis.files import safe_name, write_text

_START_SECONDS = 120
_SITE_COLUMNS = re.compile(r"image|site|patient|split|source|crop_recipe|roi_\w+")


class LoopbackFederation(ExitStack):
    """The server and each site as separate processes with mutual TLS. Leaving its context stops them.

    Args:
        folder: Where they write, which the caller holds.
        data: The sites and their cases, or the phantoms to draw.
        policy: Changes to every site's policy.
        columns: The user's own columns that the sites' manifests are to keep.
    """

    def __init__(
        self, folder: Path, data: Snapshot | PhantomSettings, policy: dict[str, Any], columns: Sequence[str] = ()
    ) -> None:
        super().__init__()
        sites = list(data.sites) if isinstance(data, Snapshot) else site_names(data)
        self.folder, project = folder.resolve(), trial_project([safe_name(site) for site in sites])
        self._port, self.kits = project["participants"][0]["fed_learn_port"], provision(project, self.folder / "kits")
        self._processes: dict[Path, Supervised] = {}
        for site, kit in zip(sites, self.kits.sites, strict=True):
            manifest = write_site_data(self.folder / "data" / kit.name, site, data, columns)
            self.change_policy(kit, manifest=str(manifest), **policy)

    def change_policy(self, kit: Path, **changes: Any) -> None:
        """Write `changes` into the policy file of a site's `kit`."""
        policy = yaml.safe_load((kit / SITE_FILE).read_text(encoding="utf-8"))
        write_text(kit / SITE_FILE, yaml.safe_dump(policy | changes, sort_keys=False))

    def start(self) -> None:
        """Start the server and the sites, and wait until all sites are connected."""
        deadline = time.monotonic() + _START_SECONDS
        self._launch(self.kits.server, "server")
        while not _accepts_connections(self._port):
            self._pause(deadline)
        for kit in self.kits.sites:
            self._launch(kit, "client", f"uid={kit.name}")
        with connect(self.kits.admins[0], _START_SECONDS) as admin:
            while len(admin.connected_sites()) < len(self.kits.sites):
                self._pause(deadline)

    def _launch(self, kit: Path, role: str, *variables: str) -> None:
        """What the kit's own start script runs, without its loop that restarts a stopped process."""
        command = [sys.executable, "-m", f"nvflare.private.fed.app.{role}.{role}_train", "-m", str(kit)]
        command += ["-s", f"fed_{role}.json", "--set", "secure_train=true", "config_folder=config", "org=poc"]
        home, log = self.folder / "home", self.folder / f"{kit.name}.log"
        home.mkdir(exist_ok=True)
        self._processes[kit] = self.enter_context(Supervised([*command, *variables], log, kit, _environment(home)))

    def _pause(self, deadline: float) -> None:
        for kit, process in self._processes.items():
            if not process.running:
                raise RunFailed(f"{kit.name} {process.ending} while starting. Its log is {self.folder / kit.name}.log.")
        if time.monotonic() > deadline:
            raise RunFailed(f"The federation did not start in {_START_SECONDS} s. Its logs are in {self.folder}.")
        time.sleep(0.5)


def _environment(home: Path) -> dict[str, str]:
    """Keeps NVFlare's settings out of the user's own home folder. Downloaded weights and tokens are still found."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "HF_HOME": os.environ.get("HF_HOME", str(cache / "huggingface")),
        "TORCH_HOME": os.environ.get("TORCH_HOME", str(cache / "torch")),
    }


def trial_project(sites: list[str], admin: str = "coordinator@example.org") -> dict[str, Any]:
    """Return a project of these `sites` and this `admin`, on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    participants = [
        # Under any other name NVFlare's server listens on every interface.
        {"name": "localhost", "type": "server", "org": "poc", "fed_learn_port": port},
        *({"name": site, "type": "client", "org": "poc"} for site in sites),
        {"name": admin, "type": "admin", "org": "poc", "role": "project_admin"},
    ]
    return yaml.safe_load(template("project.yml")) | {"participants": participants}


def write_site_data(folder: Path, site: str, data: Snapshot | PhantomSettings, columns: Sequence[str] = ()) -> Path:
    """Write the manifest of one `site` of `data` into `folder`, with the user's own `columns`, and return its path."""
    if isinstance(data, PhantomSettings):
        return write_cohort(folder, data, only=[site])
    cases = data.sites[site].cases
    labels = cases["subclass"].where(cases["subclass"] != "", [data.classes[label] for label in cases["label"]])
    kept = cases[[name for name in cases if _SITE_COLUMNS.fullmatch(name) or name in columns]].assign(label=labels)
    write_text(folder / "manifest.csv", kept.to_csv(index=False))
    return folder / "manifest.csv"


def own_policy(settings: Settings) -> dict[str, Any]:
    """Return the policy keys of a site on the user's own machine, which computes and imports as the `settings` say."""
    names = {name for each in variants_of(settings).values() for name in (each.model.name, *each.arms)}
    return settings.run.model_dump(exclude={"processes"}) | {"allow_imports": sorted(filter(is_import_path, names))}


def _accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
