"""Startup kits from NVFlare's own provisioning, with each kit's unsigned `local/` folder set up for fedmolar."""

from __future__ import annotations

import logging
import shutil
import tempfile
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from nvflare.lighter.prov_utils import prepare_builders
from nvflare.lighter.provision import prepare_project
from nvflare.lighter.provisioner import Provisioner

from fedmolar.errors import InputError
from fedmolar.flare.jobs import CLASSES
from fedmolar.site.policy import SITE_FILE
from fedmolar_analysis.files import claim_folder, read_json, write_json, write_text
from fedmolar_analysis.roles import POOLED

# By default NVFlare lets a project's administrator run code of their own at a site, and read files in its kit.
DENIED_AT_SITES = ("byoc", "shell_commands")
_KIT_STORAGE = "fedmolar.flare.storage.KitStorage"
_SITE_RIGHTS = {"submit_job": "any", "clone_job": "any", "manage_job": "any", "view": "any", "operate": "any"}


@dataclass(frozen=True)
class Kits:
    server: Path
    sites: list[Path]
    admins: list[Path]


def template(name: str) -> str:
    return (resources.files("fedmolar.templates") / name).read_text(encoding="utf-8")


def provision(project_file: dict[str, Any], out: Path) -> Kits:
    """One folder for each participant. The root key is not kept, so adding a site means new kits for all."""
    try:
        project, builders = prepare_project(project_file), prepare_builders(project_file)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"NVFlare cannot use this project file: {error}") from error
    if not (project.get_server() and project.get_clients() and project.get_admins()):
        raise InputError("A project needs a server, an admin and at least one client.")
    if POOLED in (client.name for client in project.get_clients()):
        raise InputError(f"The site name {POOLED} is kept for pooled results. Choose another.")
    claim_folder(out)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        context = Provisioner(scratch, builders).provision(project, logger=logging.getLogger(__name__))
        if context.get_errors() or not context.get_result_location():
            raise InputError(f"NVFlare could not provision this project: {' '.join(context.get_errors())}")
        for participant in project.get_all_participants():
            shutil.move(Path(context.get_result_location()) / participant.name, out)
    kits = Kits(
        out / project.get_server().name,
        [out / client.name for client in project.get_clients()],
        [out / admin.name for admin in project.get_admins()],
    )
    _set_up_server(kits.server)
    for kit in kits.sites:
        _set_up_site(kit)
    return kits


def _set_up_server(kit: Path) -> None:
    settings = read_json(kit / "local" / "resources.json.default")
    settings["class_allow_list"] += [name for name in CLASSES if name not in settings["class_allow_list"]]
    # Both default to a temporary folder, which a restart of the machine may empty.
    settings["snapshot_persistor"]["args"]["storage"] = {"path": _KIT_STORAGE, "args": {"folder": "snapshots"}}
    components = {component["id"]: component for component in settings["components"]}
    components["job_manager"]["args"]["uri_root"] = "job-store"
    components["job_store"]["path"] = _KIT_STORAGE
    write_json(kit / "local" / "resources.json", settings)


def _set_up_site(kit: Path) -> None:
    settings = read_json(kit / "local" / "resources.json.default")
    # Only these, since another executor could read the site's data without passing the sharing level.
    settings["class_allow_list"] = list(CLASSES)
    settings["allow_log_streaming"] = False
    settings["components"] = [part for part in settings["components"] if part["id"] != "site_log_streamer"]
    write_json(kit / "local" / "resources.json", settings)
    rights = _SITE_RIGHTS | dict.fromkeys(DENIED_AT_SITES, "none")
    permissions = {"project_admin": rights, "lead": rights, "org_admin": {"view": "any"}, "member": {"view": "any"}}
    write_json(kit / "local" / "authorization.json", {"format_version": "1.0", "permissions": permissions})
    write_text(kit / SITE_FILE, template("site.yaml"))


def site_name(kit: Path) -> str:
    try:
        return read_json(kit / "startup" / "fed_client.json")["client"]["fqsn"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{kit} is not a site's startup kit: it has no readable startup/fed_client.json.") from error


def kit_weaknesses(kit: Path) -> list[str]:
    """Ways around the sharing level that the kit's NVFlare settings leave open."""

    def local(name: str) -> dict[str, Any]:
        path = kit / "local" / name
        return read_json(path if path.exists() else path.with_name(f"{name}.default"))

    settings, found = local("resources.json"), []
    if set(settings.get("class_allow_list", ())) != set(CLASSES):
        found.append(f"class_allow_list in local/resources.json should be exactly: {', '.join(CLASSES)}.")
    if settings.get("allow_log_streaming", True):
        found.append("allow_log_streaming in local/resources.json lets NVFlare copy this site's logs to the server.")
    for role, rights in local("authorization.json")["permissions"].items():
        granted = [right for right in DENIED_AT_SITES if isinstance(rights, str) or rights.get(right, "none") != "none"]
        if granted:
            found.append(f"local/authorization.json gives the role {role} the right {' and '.join(granted)}.")
    return found
