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
Classes = Annotated[
    tuple[str, str] | None,
    typer.Option(metavar="A B [C...]", help="Your own labels, if not the paper's; of two, the negative first."),
]
MoreClasses = Annotated[list[str] | None, typer.Argument(metavar="C", help="The third and later names of --classes.")]


def titles_of(columns: list[str] | None) -> dict[str, str]:
    """Return the title for each role, from the texts of `--column` in `columns`."""
    if bare := [given for given in columns or () if "=" not in given]:
        raise InputError(f"--column takes ROLE=TITLE, as in --column patient=MRN, but got {bare[0]}.")
    return {role.strip().lower(): title for role, _, title in (given.partition("=") for given in columns or ())}


def with_columns(overrides: list[str] | None, columns: list[str] | None) -> list[str]:
    """Return the texts of `--set` in `overrides`, followed by the `columns` as settings under `data.columns`."""
    titles = titles_of(columns).items()
    return [
        *(overrides or ()),
        *(f"data.columns.{role}={json.dumps(title, ensure_ascii=False)}" for role, title in titles),
    ]


def all_classes(first: tuple[str, str] | None, more: list[str] | None) -> tuple[str, ...]:
    """Return the `first` two classes and any `more`, which arrive as arguments: an option takes a fixed number."""
    if more and not first:
        raise InputError(f"Name one manifest or folder. {more[0]} is a second.")
    return *(first or ()), *(more or ())
