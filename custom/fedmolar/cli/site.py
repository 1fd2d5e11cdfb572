from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Config, Overrides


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
    if (code := approve or withdraw) is not None:
        from fedmolar.api.approval import decide_on_study

        for line in decide_on_study(kit, code, bool(approve), unbounded):
            typer.echo(line)
        return
    from fedmolar.api.site_check import check_site
    from fedmolar.settings import load_settings

    for line in check_site(kit, load_settings(config, overrides or [])):
        typer.echo(line)
