"""Arguments that several commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.errors import InputError

Manifests = Annotated[
    list[Path],
    typer.Argument(metavar="MANIFEST...", help="A table of images and labels, or a folder of classes; or one a site."),
]
Config = Annotated[
    str, typer.Option(metavar="PRESET|FILE", help="paper, exact, private, tuned, demo, or a YAML file of settings.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting; VALUE is YAML. Repeatable.")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with the run in --out, or add arms, seeds, folds or variants to it.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="ROLE=TITLE", help="Which column has a role, as in patient=MRN. ROLE= says that none has."
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace --out if it exists.")]


def with_columns(overrides: list[str] | None, columns: list[str] | None) -> list[str]:
    """Return the texts of `--set`, followed by those of `--column` as settings under `data.columns`."""
    settings = list(overrides or [])
    for given in columns or []:
        role, equals, title = given.partition("=")
        if not equals:
            raise InputError(f"--column takes ROLE=TITLE, as in --column patient=MRN, but got {given}.")
        settings.append(f"data.columns.{role.strip().lower()}={json.dumps(title, ensure_ascii=False)}")
    return settings
