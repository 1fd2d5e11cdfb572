"""`locator`: learn to find the lower third molars from annotated radiographs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fedmolar.dental.annotations import summarise
from fedmolar.dental.locator.examples import count_molars, read_examples
from fedmolar.dental.locator.fitting import TrainingSet
from fedmolar.dental.locator.model import save_locator
from fedmolar.dental.locator.network import locator_hardware, new_encoder
from fedmolar.errors import InputError
from fedmolar.progress import phase, say
from fedmolar.training.hardware import configure_process
from fedmolar_analysis.folders import refuse_taken_file


@phase("Learning")
def train_locator(
    folders: Sequence[Path],
    out: Path,
    *,
    annotation_format: str | None = None,
    boxes: Path | None = None,
    numbering: str | None = None,
    encoder: str = "dinov2",
    device: str = "auto",
    seed: int = 0,
    force: bool = False,
) -> None:
    """Train a locator and write it, after saying how one did on a fifth of the radiographs that it had not seen.

    Args:
        folders: Each holds radiographs and their annotations.
        out: The file to write.
        annotation_format: That of the annotations, a key of `FORMATS`.
        boxes: In place of that, one boxes table, which may lie anywhere.
        numbering: How teeth are numbered, if not as is usual for the format.
        encoder: A key of `ENCODERS`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        seed: Of every random draw.
        force: Replace `out` if it exists.
    """
    if (annotation_format not in (None, "boxes") or len(folders) > 1) if boxes else not annotation_format:
        raise InputError("Give either --format, or --boxes with one folder.")
    refuse_taken_file(out, None, force)
    hardware = locator_hardware(device)
    examples, skipped = read_examples(folders, annotation_format or "boxes", numbering, boxes)
    if skipped:
        say("\n".join(["Skipped:", *summarise(skipped)]))
    say(f"Learning from {count_molars(examples)} molars in {len(examples)} radiographs, on {hardware.name}.")
    configure_process(hardware.device, threads=None)
    training_set = TrainingSet(examples, new_encoder(encoder, hardware, seed), seed)
    trial = training_set.trial()
    say(
        f"In a trial with a fifth of the radiographs held out, it found {trial.hits} of their {trial.marked} molars, "
        f"and drew {trial.found - trial.hits} wrong boxes. Now learning from all."
    )
    locator = training_set.locator()
    refuse_taken_file(out, None, force)  # Another command may have written it in these minutes.
    save_locator(out, locator)
