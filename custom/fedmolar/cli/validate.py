from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.interrupts import interruptible
from fedmolar.cli.options import Overrides
from fedmolar.errors import InputError


def validate(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL... MANIFEST", help="Safetensors files from runs' models/, then the new cases."),
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    kit: Annotated[
        Path | None, typer.Option(help="The coordinator's startup kit, to validate at real sites. Name no manifest.")
    ] = None,
    site: Annotated[
        list[str] | None, typer.Option(help="With --kit, a site that takes part. Repeatable. Without it, all.")
    ] = None,
    overrides: Overrides = None,
    allow_import: Annotated[
        list[str] | None, typer.Option(metavar="MODULE:FUNCTION", help="Run this code of yours, if a model needs it.")
    ] = None,
) -> None:
    """Report how finished models do on new labelled cases, at their own thresholds and calibration."""
    import fedmolar
    from fedmolar.cli.display import show_results
    from fedmolar.runs.folder import RunFolder

    models = [files[0], *takewhile(lambda file: file.suffix.lower() == ".safetensors", files[1:])]
    if len(models) > 1 and files[0].suffix.lower() != ".safetensors":
        raise InputError(f"Name the model files first, and {files[0]} after them.")
    with interruptible():
        results = fedmolar.validate(
            models,
            files[len(models) :] or None,
            out=out,
            kit=kit,
            sites=site or (),
            settings=overrides or (),
            allow_import=allow_import or (),
        )
    show_results(RunFolder(results.path))
