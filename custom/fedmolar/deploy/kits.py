"""Startup kits from NVFlare's own provisioning, with each kit's unsigned files set up for fedmolar."""

from __future__ import annotations

import logging
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from nvflare.lighter.entity import Project
from nvflare.lighter.prov_utils import prepare_builders
from nvflare.lighter.provision import prepare_project
from nvflare.lighter.provisioner import Provisioner
from nvflare.security.security import COMMAND_CATEGORIES

from fedmolar.deploy.authority import AUTHORITY, Authority, check_site_names
from fedmolar.errors import InputError
from fedmolar.flare.jobs import CLASSES
from fedmolar.flare.transfers import STREAM_SETTINGS
from fedmolar.settings.schema import MAX_SITES
from fedmolar.site.policy import SITE_FILE
from fedmolar_analysis.files import read_json, write_json, write_text
from fedmolar_analysis.folders import holding

# By default NVFlare lets a project's administrator run code of their own at a site, read files in its kit, and
# (`operate`) restart or stop it and ask for its paths and hardware.
DENIED_AT_SITES = ("byoc", "shell_commands", "operate")
_KIT_STORAGE = "fedmolar.flare.storage.KitStorage"
_SITE_LAUNCHER = "fedmolar.flare.launchers.SiteLauncher"
_LAUNCHERS = {
    "nvflare.app_common.job_launcher.server_process_launcher.ServerProcessJobLauncher": (
        "fedmolar.flare.launchers.ServerLauncher"
    ),
    "nvflare.app_common.job_launcher.client_process_launcher.ClientProcessJobLauncher": _SITE_LAUNCHER,
}
_SITE_RIGHTS = {"submit_job": "any", "clone_job": "any", "manage_job": "any", "view": "any"}


@dataclass(frozen=True)
class Kits:
    """The folders of a federation's participants."""

    server: Path
    sites: list[Path]
    admins: list[Path]


def template(name: str) -> str:
    """Return the text of the packaged file `name`, such as `site.yaml`."""
    return (resources.files("fedmolar.templates") / name).read_text(encoding="utf-8")


def provision(project_file: dict[str, Any], out: Path, authority: Path | None = None) -> Kits:
    """Make a startup kit for each participant.

    Args:
        project_file: The content of an NVFlare project file.
        out: A new or empty folder for the kits.
        authority: A new or empty folder that keeps the root key. Without it, adding a site means new kits for all.

    Returns:
        The kits' folders.
    """
    try:
        project, builders = prepare_project(project_file), prepare_builders(project_file)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"NVFlare cannot use this project file: {error}") from error
    if not (project.get_server() and project.get_admins() and (project.get_clients() or authority)):
        raise InputError("A project needs a server, an admin and, without --authority, at least one client.")
    check_site_names([client.name for client in project.get_clients()])
    kits = Kits(
        out / project.get_server().name,
        [out / client.name for client in project.get_clients()],
        [out / admin.name for admin in project.get_admins()],
    )
    with (
        holding(out, "kits", private=True),
        holding(authority, AUTHORITY, private=True) if authority else nullcontext(),
    ):
        if authority:
            Authority(authority).create_for(project)
        _build(project, builders, out)
        _set_up_server(kits.server)
        for kit in kits.sites:
            set_up_site(kit)
        if authority:
            Authority(authority).record_kits(kits.server, [*kits.admins, *kits.sites])
    return kits


def _build(project: Project, builders: list[Any], out: Path) -> None:
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        context = Provisioner(scratch, builders).provision(project, logger=logging.getLogger(__name__))
        if context.get_errors() or not context.get_result_location():
            raise InputError(f"NVFlare could not provision this project: {' '.join(context.get_errors())}")
        for participant in project.get_all_participants():
            Path(context.get_result_location(), participant.name).rename(out / participant.name).chmod(0o700)


def _set_up_server(kit: Path) -> None:
    settings = read_json(kit / "local" / "resources.json.default")
    settings["class_allow_list"] += [name for name in CLASSES if name not in settings["class_allow_list"]]
    settings["servers"][0]["max_num_clients"] = MAX_SITES
    # Both default to a temporary folder, which a restart of the machine may empty.
    settings["snapshot_persistor"]["args"]["storage"] = {"path": _KIT_STORAGE, "args": {"folder": "snapshots"}}
    components = {component["id"]: component for component in settings["components"]}
    components["job_manager"]["args"]["uri_root"] = "job-store"
    components["job_store"]["path"] = _KIT_STORAGE
    _set_up_host(kit, settings)
    # A coordinator whose certificate was renewed has the role `lead`, and must still be able to remove a site.
    rights = read_json(kit / "local" / "authorization.json.default")
    rights["permissions"]["lead"] |= {"disable_client": "any", "enable_client": "any"}
    write_json(kit / "local" / "authorization.json", rights)


def set_up_site(kit: Path) -> None:
    """Limit a site's new `kit` to fedmolar's jobs, and give it a policy file to fill in."""
    settings = read_json(kit / "local" / "resources.json.default")
    # Only these, since another executor could read the site's data without passing the sharing level.
    settings["class_allow_list"] = list(CLASSES)
    settings["allow_log_streaming"] = False
    settings["components"] = [part for part in settings["components"] if part["id"] != "site_log_streamer"]
    _set_up_host(kit, settings)
    rights = _SITE_RIGHTS | dict.fromkeys(DENIED_AT_SITES, "none")
    permissions = {"project_admin": rights, "lead": rights, "org_admin": {"view": "any"}, "member": {"view": "any"}}
    write_json(kit / "local" / "authorization.json", {"format_version": "1.0", "permissions": permissions})
    write_text(kit / SITE_FILE, template("site.yaml"))


def _set_up_host(kit: Path, settings: dict[str, Any]) -> None:
    """Write the settings, with what the server and the sites both need: any folder, and any link, will do."""
    for part in settings["components"]:
        if part.get("path") in _LAUNCHERS:
            part["path"] = _LAUNCHERS[part["path"]]
    write_json(kit / "local" / "resources.json", settings)
    write_json(kit / "local" / "comm_config.json", STREAM_SETTINGS)
    if not is_signed(kit):
        script = kit / "startup" / "start.sh"
        script.write_text(script.read_text(encoding="utf-8").replace(" $DIR/", ' "$DIR"/'), encoding="utf-8")


def is_signed(kit: Path) -> bool:
    """Return whether NVFlare has signed the files of `kit`, as for confidential computing or homomorphic encryption."""
    return any((kit / folder / "signature.json").exists() for folder in (".", "startup"))


def site_name(kit: Path) -> str:
    """Return the name of the site that owns `kit`."""
    try:
        return read_json(kit / "startup" / "fed_client.json")["client"]["fqsn"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{kit} is not a site's startup kit: it has no readable startup/fed_client.json.") from error


def kit_weaknesses(kit: Path) -> list[str]:
    """Return the ways around the sharing level that a site's `kit` leaves open."""

    def local(name: str) -> dict[str, Any]:
        path = kit / "local" / name
        return read_json(path if path.exists() else path.with_name(f"{name}.default"))

    settings, found = local("resources.json"), []
    if set(settings.get("class_allow_list", ())) != set(CLASSES):
        found.append(f"class_allow_list in local/resources.json should be exactly: {', '.join(CLASSES)}.")
    if _SITE_LAUNCHER not in [part.get("path") for part in settings.get("components", ())]:
        found.append(
            f"the launcher in local/resources.json should be {_SITE_LAUNCHER}. Without it, a server can read and "
            "delete this site's files."
        )
    if settings.get("allow_log_streaming", True):
        found.append("allow_log_streaming in local/resources.json lets NVFlare copy this site's logs to the server.")
    for role, rights in local("authorization.json")["permissions"].items():
        if granted := _wrongly_granted(rights):
            found.append(
                f"local/authorization.json gives the role {role} the right {' and '.join(granted)}. "
                'No job needs that: write "none" there.'
            )
    if (security := read_json(kit / "startup" / "fed_client.json")["client"].get("connection_security")) != "mtls":
        found.append(f"connection_security in startup/fed_client.json is {security}, and should be mtls.")
    return found


def _wrongly_granted(rights: str | list[str] | dict[str, Any]) -> list[str]:
    """A role has one condition for everything, or one for each right. A right is a category or a single command."""
    if not isinstance(rights, dict):
        rights = dict.fromkeys(DENIED_AT_SITES, rights)
    return [
        right
        for right, condition in rights.items()
        if COMMAND_CATEGORIES.get(right, right) in DENIED_AT_SITES and condition not in ("none", "no")
    ]
