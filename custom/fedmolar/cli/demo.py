from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Config, Overrides, Resume
from fedmolar.cli.run import simulate


def demo(
    out: Annotated[Path | None, typer.Option(help="The run folder. Without it, a new one under runs/.")] = None,
    config: Config = "demo",
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Run the whole study on eight sites of synthetic phantoms. Needs no data and no download."""
    if resume and out is None:
        raise typer.BadParameter("--resume needs the --out of the run to go on with.")
    simulate(None, out or new_folder(Path("runs"), "demo"), config, overrides or [], resume)


def new_folder(parent: Path, kind: str) -> Path:
    stamp = f"{kind}-{datetime.now():%Y%m%d-%H%M%S}"
    names = (stamp if number == 1 else f"{stamp}-{number}" for number in count(1))
    return next(parent / name for name in names if not (parent / name).exists())
