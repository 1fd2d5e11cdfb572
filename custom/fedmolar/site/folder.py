"""A real site's own folder, and the values that it fixes there so that no later job can change them."""

from __future__ import annotations

import json
import os
import re
import secrets
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from fedmolar.data.fingerprint import digest
from fedmolar.errors import InputError
from fedmolar.protocol.envelopes import SendableError
from fedmolar.runs.upgrade import is_released_site_folder, upgrade_site_records
from fedmolar_analysis.files import read_json, write_json, write_text
from fedmolar_analysis.folders import mark, marked_as, refuse_taken

_Value = TypeVar("_Value")
_FOLDER_ID = Path("local") / "fedmolar-records.json"


def open_site_folder(kit: Path, folder: Path) -> None:
    """Claim `folder` for the site of `kit`. Raise SendableError if it is in the kit, or not the one that it had."""
    if folder.is_relative_to(kit.resolve()):
        raise SendableError("it keeps its records in its kit. Run `fedmolar site KIT` there, which moves them out.")
    claim_site_folder(folder)
    # Or a kit that was moved without its records would begin a new ledger.
    if pinned(kit / _FOLDER_ID, own := digest(site_secret(folder))) != own:
        raise SendableError(
            "its ledger and records are not in its `folder`. Bring them there, or name their place in its policy. "
            f"To do without them, and without what they say it has spent, delete {_FOLDER_ID} in its kit."
        )


def move_site_folder(folder: Path, target: Path, policy_file: Path) -> None:
    """Move a site's `folder`, if it exists, to a new `target`, and name that in its `policy_file`."""
    if folder.exists():
        claim_site_folder(folder)
        if target.exists():
            raise InputError(f"{target} is in the way. Move {folder} out of the kit, and name it in {policy_file}.")
        target.parent.mkdir(exist_ok=True)
        shutil.move(folder, target)
    line = f"folder: {json.dumps(os.path.relpath(target, policy_file.resolve().parent))}"
    write_text(policy_file, re.sub("(?m)^folder:.*", lambda _: line, policy_file.read_text(encoding="utf-8")))


def site_secret(folder: Path) -> str:
    """Return the random key of the site with this `folder`. It never leaves."""
    return pinned(folder / "hash.key", secrets.token_hex(32))


def claim_site_folder(folder: Path) -> None:
    """Make `folder` the site's, and readable by its owner only. Raise InputError if it holds anything else.

    It takes no lock, since several jobs of one site may run at once, each in a study's folder of its own.
    """
    if not (folder.is_dir() and not marked_as(folder) and is_released_site_folder(folder)):
        refuse_taken(folder, unless="site")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        if marked_as(folder) != "site":
            upgrade_site_records(folder)
            mark(folder, "site")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def timestamp() -> str:
    """Return the present time, as a site's records give it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def pinned(path: Path, value: _Value) -> _Value:
    """Return the JSON value that is kept at `path`. If there is none yet, it is `value` from now on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # Two jobs may run at once.
        if not path.exists():
            write_json(path, value)
    return read_json(path)
