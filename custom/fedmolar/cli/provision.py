from pathlib import Path
from typing import Annotated

import typer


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
