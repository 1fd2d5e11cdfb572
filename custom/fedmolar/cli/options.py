"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Manifests = Annotated[
    list[Path],
    typer.Argument(metavar="MANIFEST...", help="A table of images and labels, or a folder of classes; or one a site."),
]
Config = Annotated[
    str, typer.Option(metavar="PRESET|FILE", help="paper, exact, tuned, demo, or a YAML file of settings.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting; VALUE is YAML. Repeatable.")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with the run in --out, or add arms, seeds, folds or variants to it.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
