"""`fedmolar locator`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.crop import Format, OtherNumbering
from fedmolar.cli.options import Device
from fedmolar.cli.predict import Force

EncoderName = StrEnum("EncoderName", ["dinov2", "untrained"])


def locator(
    folders: Annotated[
        list[Path], typer.Argument(metavar="FOLDER...", help="Each holds radiographs and their annotations.")
    ],
    annotation_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The annotations' format.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The locator to write, as a safetensors file.")],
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
    from fedmolar.cli.display import working

    with working("Starting"):
        from fedmolar.dental.findings import summarise
        from fedmolar.dental.locator.encoder import locator_hardware, new_encoder
        from fedmolar.dental.locator.examples import cautions, count_molars, read_examples
        from fedmolar.dental.locator.learning import Lesson
        from fedmolar.dental.locator.model import save_locator
        from fedmolar.inference.outputs import claim_file
        from fedmolar.training.hardware import configure_process

        claim_file(out, None, force)
        hardware = locator_hardware(device)
        examples, skipped = read_examples(folders, annotation_format, numbering)
    if skipped:
        typer.echo("\n".join(["Skipped:", *summarise(skipped)]))
    for caution in cautions(examples):
        typer.echo(f"Warning: {caution}", err=True)
    typer.echo(f"Learning from {count_molars(examples)} molars in {len(examples)} radiographs, on {hardware.name}.")
    configure_process(hardware.device, threads=None)
    with working("Learning"):
        lesson = Lesson(examples, new_encoder(encoder, hardware, seed), seed)
        trial = lesson.trial()
    typer.echo(
        f"In a trial with a fifth of the radiographs held out, it found {trial.hits} of their {trial.marked} molars, "
        f"and drew {trial.found - trial.hits} wrong boxes. Now learning from all."
    )
    with working("Learning"):
        save_locator(out, lesson.locator())
    typer.echo(f"Wrote {out}.")
