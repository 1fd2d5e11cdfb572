"""`fedmolar export`."""

from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Force
from fedmolar.cli.predict import AllowImport, ModelFile
from fedmolar.imports import slow_imports


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    allow_import: AllowImport = None,
    force: Force = False,
) -> None:
    """Write a model as ONNX, with its preprocessing, calibration and threshold in the metadata."""
    with slow_imports():
        from fedmolar.api import model as api

    api.export(model, out, allow_import=allow_import, force=force)
