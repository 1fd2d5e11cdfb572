from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Config, Overrides


def site(
    kit: Annotated[Path, typer.Argument(help="The site's startup kit.")],
    config: Config = "paper",
    overrides: Overrides = None,
    approve: Annotated[str | None, typer.Option(metavar="CODE", help="Approve the study with this code.")] = None,
    withdraw: Annotated[str | None, typer.Option(metavar="CODE", help="Take an approval back.")] = None,
) -> None:
    """Check a real site before it joins, print what would leave it, and approve studies. Sends nothing."""
    if approve is not None or withdraw is not None:
        from fedmolar.api.approval import decide_on_study

        for code, approved in ((approve, True), (withdraw, False)):
            if code is not None:
                typer.echo("\n".join(decide_on_study(kit, code, approved)))
        return
    from fedmolar.api.site_check import check_site
    from fedmolar.settings import load_settings

    for line in check_site(kit, load_settings(config, overrides or [])):
        typer.echo(line)
