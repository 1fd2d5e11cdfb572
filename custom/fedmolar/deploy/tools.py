"""NVFlare's commands for distributed provisioning, `nvflare cert` and `nvflare package`."""

from __future__ import annotations

import json
import os
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from fedmolar.errors import InputError, RunFailed
from fedmolar.processes import describe_exit


def run_nvflare(*arguments: str | Path | int) -> dict[str, Any]:
    """What the command reports. Its records in the home folder are dropped: they would list refused requests too."""
    command = [sys.executable, "-m", "nvflare.cli", *map(str, arguments), "--output", "json"]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        ended = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    try:
        report = json.loads(ended.stdout)
    except ValueError:
        raise RunFailed(f"`nvflare {arguments[0]}` {describe_exit(ended.returncode)}:\n{ended.stderr}") from None
    if ended.returncode:
        raise InputError(f"NVFlare refused: {report['message']}")
    return report["data"]
