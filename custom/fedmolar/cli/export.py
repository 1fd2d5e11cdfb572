"""`fedmolar export`."""

from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.predict import AllowImport, Force, ModelFile


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    allow_import: AllowImport = None,
    force: Force = False,
) -> None:
    """Write a model as ONNX, with its preprocessing, calibration and threshold in the metadata."""
    from fedmolar.cli.display import working

    with working("Loading the model"):
        from fedmolar.inference.onnx_export import export_onnx
        from fedmolar.inference.outputs import cautions, claim_file
        from fedmolar.models.model_file import load_model

        claim_file(out, ".onnx", force)
        trained = load_model(model, allow_import)
    for caution in cautions(trained.info):
        typer.echo(f"Warning: {caution}", err=True)
    with working("Exporting"):
        export_onnx(trained, out)
    size = trained.info.image.size
    typer.echo(f"Wrote {out}: input `image` (batch, 3, {size}, {size}), output `logits` (batch, 2).")
