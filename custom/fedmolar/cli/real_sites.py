"""The commands that set up real sites: `provision`, `keys` and `site`."""

from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Config, Overrides
from fedmolar.errors import InputError

keys = typer.Typer(
    no_args_is_help=True, help="Add a site that makes its own key, renew a certificate, or remove a site."
)
Kit = Annotated[Path, typer.Argument(help="Your startup kit. For a new site, the folder that will become its kit.")]
AuthorityFolder = Annotated[Path, typer.Argument(help="The folder that `fedmolar provision --authority` made.")]


def provision(
    project: Annotated[Path, typer.Argument(help="An NVFlare project file, such as poc/project.yml.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    authority: Annotated[
        Path | None, typer.Option(help="A new or empty folder in which to keep the root key, for `fedmolar keys`.")
    ] = None,
) -> None:
    """Make the startup kits of a real federation, ready for fedmolar's jobs."""
    from fedmolar.deploy import kits
    from fedmolar.settings.loading import read_yaml_mapping

    made = kits.provision(read_yaml_mapping(project), out, authority)
    for role, folders in (("Server", [made.server]), ("Site", made.sites), ("Coordinator", made.admins)):
        for folder in folders:
            typer.echo(f"{role}: {folder}")
    typer.echo("Each kit holds a private key. Give it to its owner alone.")
    if authority:
        typer.echo(f"{authority} holds the root key, which can admit anyone. Keep it off the server, and back it up.")


@keys.command()
def request(
    kit: Kit,
    name: Annotated[str | None, typer.Option(help="A new site's name: letters, digits and hyphens.")] = None,
    project: Annotated[str | None, typer.Option(help="The project's name, if it is not fedmolar.")] = None,
) -> None:
    """Make a private key here, and a request for its certificate."""
    from fedmolar.api.keys import request_certificate

    file, fingerprint = request_certificate(kit, name, project)
    typer.echo(f"Send {file} to the coordinator. It holds no secret; the files beside it stay here.")
    typer.echo(f"By another way, such as a call, give them your key's fingerprint:\n{fingerprint}")


@keys.command()
def approve(
    authority: AuthorityFolder,
    request: Annotated[Path, typer.Argument(help="The NAME.request.zip that you were sent.")],
    fingerprint: Annotated[str, typer.Option(help="The key's fingerprint, as its owner told it to you.")],
    renew: Annotated[bool, typer.Option("--renew", help="The name already has a certificate.")] = False,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long the certificate lasts.")] = 1095,
) -> None:
    """As the coordinator, sign a request."""
    from fedmolar.deploy.authority import Authority

    signer = Authority(authority)
    issued, answer = signer.approve(request, fingerprint, renew, days)
    typer.echo(f"Send {answer} to {issued.name}. It holds no secret, and is valid until {issued.expires}.")
    typer.echo(f"By another way, such as a call, give them the root's fingerprint:\n{signer.fingerprint}")


@keys.command()
def install(
    kit: Kit,
    answer: Annotated[Path, typer.Argument(help="The signed zip that the coordinator sent back.")],
    fingerprint: Annotated[
        str | None, typer.Option(help="The root's fingerprint, as the coordinator told it. A renewal needs none.")
    ] = None,
) -> None:
    """Make a new site's kit from the coordinator's answer, or put a renewed certificate into a kit."""
    from fedmolar.api.keys import install_certificate
    from fedmolar.site.policy import SITE_FILE

    if install_certificate(kit, answer, fingerprint):
        typer.echo(f"{kit} has its new key and certificate. If it is running, restart it.")
    else:
        typer.echo(f"{kit} is now your startup kit. Edit {kit / SITE_FILE}, and check it with `fedmolar site`.")


@keys.command("list")
def list_issued(authority: AuthorityFolder) -> None:
    """As the coordinator, see every certificate that was issued, and when it expires."""
    from fedmolar.deploy.authority import Authority

    signer = Authority(authority)
    issued = signer.issued()
    width = max(len(entry.name) for entry in issued)
    for entry in issued:
        typer.echo(f"{entry.name:{width}}  {entry.role:9}  until {entry.expires}  {entry.fingerprint}")
    typer.echo(f"The root's fingerprint: {signer.fingerprint}")


@keys.command()
def remove(
    kit: Annotated[Path, typer.Argument(help="The coordinator's startup kit.")],
    site: Annotated[str, typer.Argument(help="The site's name.")],
    undo: Annotated[bool, typer.Option("--undo", help="Let a removed site connect again.")] = False,
) -> None:
    """As the coordinator, have the running server turn a site away from now on."""
    from fedmolar.deploy.admin import connect

    with connect(kit) as admin:
        connected = admin.connected_sites()
        if not undo:
            admin.bar(site)
        elif not admin.unbar(site):
            raise InputError(f"No site named {site} has been removed.")
    if undo:
        typer.echo(f"{site} can connect again, once it is started.")
    elif site in connected:
        typer.echo(f"{site} is disconnected, and the server will turn it away.")
    else:  # The server bars any name it is given, so a misspelt one must not pass for a success.
        typer.echo(
            f"The server will turn away a site named {site}. Warning: none of that name was connected, so check "
            f"the spelling. Connected: {', '.join(connected) or 'none'}."
        )


def site(
    kit: Annotated[Path, typer.Argument(help="The site's startup kit.")],
    config: Config = "private",
    overrides: Overrides = None,
    approve: Annotated[str | None, typer.Option(metavar="CODE", help="Approve the study with this code.")] = None,
    unbounded: Annotated[
        bool, typer.Option("--unbounded", help="With --approve: accept a study that can reveal single patients.")
    ] = False,
    withdraw: Annotated[str | None, typer.Option(metavar="CODE", help="Take an approval back.")] = None,
) -> None:
    """Check a real site before it joins, print what would leave it, and approve studies. Sends nothing."""
    if (approve and withdraw) or (unbounded and not approve):
        raise typer.BadParameter("Give --approve CODE, with or without --unbounded, or --withdraw CODE.")
    from fedmolar.api.approval import decide_on_study
    from fedmolar.api.site_check import check_site
    from fedmolar.settings import load_settings

    if (code := approve or withdraw) is None:
        lines = check_site(kit, load_settings(config, overrides))
    else:
        lines = decide_on_study(kit, code, bool(approve), unbounded)
    for line in lines:
        typer.echo(line)
