"""`fedmolar locator`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.crop import AnnotationFormat, Boxes, OtherNumbering
from fedmolar.cli.options import Device
from fedmolar.cli.predict import Force

EncoderName = StrEnum("EncoderName", ["dinov2", "untrained"])


def locator(
    folders: Annotated[
        list[Path], typer.Argument(metavar="FOLDER...", help="Each holds radiographs and their annotations.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The locator to write, as a safetensors file.")],
    annotation_format: AnnotationFormat = None,
    boxes: Boxes = None,
    numbering: OtherNumbering = None,
    encoder: Annotated[
        EncoderName,
        typer.Option(help="dinov2 is downloaded once. untrained needs no download, and suits only phantoms."),
    ] = EncoderName.dinov2,
    device: Device = "auto",
    seed: Annotated[int, typer.Option(help="Of every random draw.")] = 0,
    force: Force = False,
) -> None:
    """Learn to find the lower third molars, for `crop --locator` and `predict --locator`."""
    from fedmolar.api.locator import train_locator

    train_locator(
        folders,
        out,
        annotation_format=annotation_format,
        boxes=boxes,
        numbering=numbering,
        encoder=encoder,
        device=device,
        seed=seed,
        force=force,
    )
    typer.echo(f"Wrote {out}.")
