from pathlib import Path
from typing import Annotated

import typer


def provision(
    project: Annotated[Path, typer.Argument(help="An NVFlare project file, such as poc/project.yml.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
) -> None:
    """Make the startup kits of a real federation, ready for fedmolar's jobs."""
    from fedmolar.flare import kits
    from fedmolar.settings.loading import read_yaml_mapping

    made = kits.provision(read_yaml_mapping(project), out)
    for role, folders in (("Server", [made.server]), ("Site", made.sites), ("Coordinator", made.admins)):
        for folder in folders:
            typer.echo(f"{role}: {folder}")
    typer.echo("Each kit holds a private key. Give it to its owner alone.")
