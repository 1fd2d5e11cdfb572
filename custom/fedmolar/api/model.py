"""Using a model file: `fedmolar.load_model`, `fedmolar predict` and `fedmolar export`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from fedmolar.api.arguments import AnyPath, Paths, as_path, as_paths
from fedmolar.data.images.reading import read_picture
from fedmolar.dental.prediction import RadiographPredictor, objection_to_crop
from fedmolar.errors import InputError
from fedmolar.inference.bundle import write_bundle
from fedmolar.inference.prediction import Scorer, at_sensitivity, list_images, numbered, score_columns, to_table
from fedmolar.models.model_file import ModelInfo, TrainedModel, copy_model
from fedmolar.progress import phase, say, warn
from fedmolar.runs import model_files
from fedmolar.training.hardware import choose_device
from fedmolar_analysis.files import write_csv
from fedmolar_analysis.folders import holding, refuse_taken, refuse_taken_file
from fedmolar_analysis.render.wording import count, probability_text


class Model:
    """A model file, ready to score images.

    Attributes:
        classes: The names of its classes, the negative or mildest one first.
        view: The one that it decides on, such as `wide` or `roots`.
        threshold: The probability from which `predict` decides for the positive class, or None if it has none.
        network: The PyTorch module, which takes normalised images (N, 3, size, size) and gives raw logits.
    """

    def __init__(self, trained: TrainedModel) -> None:
        self._trained, self.network = trained, trained.network
        self.classes = trained.info.classes
        self.view = trained.info.view
        self.threshold = trained.info.threshold_probability

    def __repr__(self) -> str:
        return f"<fedmolar model {self._trained.info.file_name}>"

    def objection(self, image: AnyPath) -> str:
        """Return why `predict` would give the crop in the file `image` no probability, or "" if it would give one."""
        return Scorer(self._trained, objection_to_crop).reason_to_withhold(read_picture(as_path(image)))

    def predict(self, images: Paths, *, locator: AnyPath | None = None, recipe: str | None = None) -> pd.DataFrame:
        """Return the table that `fedmolar predict` writes.

        An image that cannot be read gives a warning, and a row with only `image` and the reason in `note`.

        Args:
            images: Files or folders of crops or, with `locator`, of whole images.
            locator: A locator's file.
            recipe: With `locator`, how the model's crops were cut, if it does not say.
        """
        paths, found_by = list_images(as_paths(images)), None if locator is None else as_path(locator)
        table, failed = _predict(self._trained, paths, found_by, recipe, lambda text: warnings.warn(text, stacklevel=4))
        if failed.any():
            text = f"{failed.sum()} of {len(paths)} images were not scored. The column note says why."
            warnings.warn(text, stacklevel=2)
        return table


def load_model(
    path: AnyPath, *, allow_import: str | None = None, device: str = "auto", sensitivity: float | None = None
) -> Model:
    """Return the model in a file, and warn of what it lacks.

    Args:
        path: A file from a run's models/ folder.
        allow_import: `MODULE:FUNCTION`, for a network that is built by code of your own.
        device: auto, cpu, cuda or cuda:N.
        sensitivity: Take the threshold that reaches this, in place of the file's own.
    """
    trained = _load(as_path(path), allow_import, device, lambda text: warnings.warn(text, stacklevel=4))
    return Model(trained if sensitivity is None else at_sensitivity(trained, sensitivity)[0])


def predict(
    model: Path,
    images: Sequence[Path],
    out: Path,
    *,
    gradcam: Path | None = None,
    locator: Path | None = None,
    pages: Path | None = None,
    recipe: str | None = None,
    allow_import: str | None = None,
    force: bool = False,
    device: str = "auto",
    sensitivity: float | None = None,
) -> list[tuple[str, str]]:
    """Write the table of `Model.predict`, and say what it holds.

    Args:
        model: A model file, opened with `allow_import`, `device` and `sensitivity` as by `load_model`.
        images: Files or folders, read with `locator` and `recipe` as by `Model.predict`.
        out: The CSV file to write, which replaces another only with `force`.
        gradcam: A new or empty folder for Grad-CAM pictures.
        pages: With `locator`, one for a page on each image. Either folder may lie within the other.

    Returns:
        Each image that could not be read, with its note.
    """
    refuse_taken_file(out, ".csv", force)
    for folder in filter(None, (gradcam, pages)):
        refuse_taken(folder)
    paths, trained = list_images(images), _load(model, allow_import, device, warn)
    if sensitivity is not None:
        trained, promise = at_sensitivity(trained, sensitivity)
        say(promise)
    table, failed = _predict(trained, paths, locator, recipe, warn, gradcam, pages)
    write_csv(out, table)
    for note, rows in table[~failed & (table["note"] != "")].groupby("note"):
        warn(f"{rows['image'].iloc[0]}{f' and {len(rows) - 1} more' if len(rows) > 1 else ''}: {note}.")
    scored = table[trained.info.task.columns("logit")[0]].count()
    say(f"Scored {count(scored, 'crop')} from {count(len(paths), 'image')} with {trained.info.model}; wrote {out}.")
    _say_decisions(table, scored, trained.info)
    return list(zip(table["image"][failed], table["note"][failed], strict=True))


def export(model: Path, out: Path, *, bundle: bool, allow_import: str | None, force: bool) -> None:
    """Write a `model` file, opened with `allow_import`, as the file `out`, which only `force` replaces.

    By its suffix, `out` is ONNX, or a model file that holds its own encoder. For a MONAI `bundle`, it is a new or
    empty folder.
    """
    if bundle:
        trained = _load(model, allow_import, "cpu", warn)
        with holding(out, "bundle"):
            write_bundle(trained, out)
        return say(f"Wrote {out}. Its docs/README.md says how to run it.")
    if out.suffix.lower() not in (".onnx", ".safetensors"):
        raise InputError(f"--out must name a .onnx file or a .safetensors file, but is {out}.")
    refuse_taken_file(out, None, force)
    if out.suffix.lower() == ".safetensors":
        copy_model(model, out)
        return say(f"Wrote {out}, which needs no other file.")
    trained = _load(model, allow_import, "cpu", warn)
    with phase("Exporting"):
        from fedmolar.inference.onnx_export import export_onnx  # Slow to import.

        export_onnx(trained, out)
    size, outputs = trained.info.image.size, trained.info.task.outputs
    say(f"Wrote {out}: input `image` (batch, 3, {size}, {size}), output `logits` (batch, {outputs}).")


def _load(path: Path, allow_import: str | None, device: str, caution: Callable[[str], None]) -> TrainedModel:
    with phase("Loading the model"):
        trained = model_files.load_model(path, allow_import, choose_device(device))
    for text in trained.info.cautions:
        caution(text)
    return trained


def _predict(
    model: TrainedModel,
    paths: Sequence[Path],
    locator: Path | None,
    recipe: str | None,
    caution: Callable[[str], None],
    gradcam: Path | None = None,
    pages: Path | None = None,
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the table, and which of its rows are of images that could not be read."""
    if (pages or recipe) and not locator:
        raise InputError("Pages and a recipe are for whole images. Give a locator too, as with --locator.")
    predictor = RadiographPredictor(model.info, locator, str(model.network.device), recipe) if locator else None
    scorer = Scorer(model, objection_to_crop, gradcam, keeps_heat=pages is not None)
    with ExitStack() as held:
        # The outer one first, while it is still empty.
        for folder in sorted({folder.resolve() for folder in (gradcam, pages) if folder}):
            held.enter_context(holding(folder, "predictions"))
        if predictor:
            for text in predictor.cautions:
                caution(text)
            rows, columns = [], predictor.columns(score_columns(model.info.task))
            for path, name in numbered(paths):
                rows += predictor.rows(path, name, scorer.score_picture, pages, model.info.cautions)
        else:
            rows, columns = scorer.score_files(paths), score_columns(model.info.task)
    files = {name: object for name, folder in (("gradcam", gradcam), ("page", pages)) if folder}
    return to_table(rows, {"image": str} | columns | files), pd.Series(["error" in row for row in rows])


def _say_decisions(table: pd.DataFrame, scored: int, info: ModelInfo) -> None:
    if (cut_off := info.threshold_probability) is not None:
        say(f"The model's threshold: {info.classes[1]} from a probability of {probability_text(cut_off)}.")
    if cut_off is not None or not info.task.binary:
        counts = [
            f"Decision {unit} ({name}): {table['decision'].eq(unit).sum()}." for unit, name in enumerate(info.classes)
        ]
        undecided = scored - table["decision"].count()
        say(" ".join(reversed(counts)) + (f" No decision: {undecided}." if undecided else ""))
    if not info.appearance:
        say("This model does not know what its training images looked like, so it rejects only plainly unfit ones.")
