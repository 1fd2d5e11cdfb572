"""`fedmolar export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedmolar.cli.options import Force
from fedmolar.cli.predict import AllowImport, ModelFile
from fedmolar.imports import slow_imports


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Option(help="A .onnx or .safetensors file, or a new folder for a bundle.")],
    format: Annotated[
        Literal["bundle"] | None, typer.Option(help="Write a MONAI bundle. Unset, --out's suffix decides.")
    ] = None,
    allow_import: AllowImport = None,
    force: Force = False,
) -> None:
    """Write a model with its preprocessing and threshold: as ONNX, to stand alone, or as a MONAI bundle."""
    with slow_imports():
        from fedmolar.api import model as api

    if format == "bundle":
        api.export_bundle(model, out, allow_import=allow_import)
    else:
        api.export(model, out, allow_import=allow_import, force=force)
