"""The hosts of a tutorial's federation, which its own shell commands start."""

import os
import re
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from fedmolar.deploy.admin import connect
from support.commands import REPOSITORY, wait_until

COORDINATOR = "coordinator@example.org"


class Hosts:
    """Each process that a command starts carries a mark in its environment, by which it is found again."""

    def __init__(self, folder, prelude, **environment):
        self.folder, self.kits, self._prelude, self._mark = folder, folder / "kits", prelude, uuid.uuid4().hex
        self.coordinator = self.kits / COORDINATOR
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        inherited = filter(None, [str(REPOSITORY / "tests"), os.environ.get("PYTHONPATH")])
        own = {"PATH": path, "PYTHONPATH": os.pathsep.join(inherited), "TEST_MARK": self._mark, "COLUMNS": "200"}
        self._environment = os.environ | own | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"} | environment

    def begin(self, commands):
        return subprocess.Popen(
            ["bash", "-ec", self._prelude + commands],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, commands):
        return finished(self.begin(commands))

    def serve(self, *names):
        """As a service would, and without the pauses of start.sh."""
        for name in names:
            self.run(f"kits/{name}/startup/sub_start.sh --once >> {name}.log 2>&1 &")
            if name == "localhost":
                wait_until(self.listens)

    def listens(self):
        port = yaml.safe_load((self.folder / "project.yml").read_text())["participants"][0]["fed_learn_port"]
        with suppress(psutil.Error):
            ends = [end for process in self.processes("localhost") for end in process.net_connections()]
            return any(end.status == "LISTEN" and end.laddr.port == port for end in ends)

    def await_sites(self, *names):
        wait_until(self.listens)
        with connect(self.coordinator, 120) as admin:
            wait_until(lambda: set(names) <= set(admin.connected_sites()))

    def processes(self, *names):
        """Those of the kits with these names, or all."""
        kits = re.compile("|".join(f"kits/{name}(/| |$)" for name in names))
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("TEST_MARK") == self._mark
            and kits.search(" ".join(process.info["cmdline"] or ()))
        ]

    def kill(self, *names):
        while processes := self.processes(*names):
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
        for name in names or ["*"]:  # start.sh takes a dead process that nobody has reaped for a running one.
            for file in self.kits.glob(f"{name}/*pid.fl"):
                file.unlink()

    def set_policy(self, name, **changes):
        file = self.kits / name / "local" / "fedmolar.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | changes))

    def records(self, name):
        return self.kits / "fedmolar-data" / name


def finished(process):
    output, _ = process.communicate(timeout=900)
    assert process.returncode == 0, output
    return output
