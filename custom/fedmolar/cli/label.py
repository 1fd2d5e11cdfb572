"""`fedmolar label` and `fedmolar merge-labels`."""

from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Columns, with_columns
from fedmolar.errors import InputError


def label(
    source: Annotated[
        Path, typer.Argument(help="A manifest of crops, or the folder that `crop` wrote. With --boxes, radiographs.")
    ],
    raters: Annotated[str, typer.Option(metavar="A,B,...", help="Who labels. Each gets a pack.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    radiographs: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The radiographs that were cut, to show where each crop lies.")
    ] = None,
    classes: Annotated[
        tuple[str, str] | None, typer.Option(metavar="NEGATIVE POSITIVE", help="Your own two, if not the paper's.")
    ] = None,
    boxes: Annotated[
        bool, typer.Option("--boxes", help="Draw boxes around the lower third molars on whole radiographs.")
    ] = False,
    correct: Annotated[
        Path | None, typer.Option(metavar="FILE", help="As --boxes, starting from those in this boxes.csv.")
    ] = None,
    calibration: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="How many all raters share. Unset: 50 crops, 10 radiographs.")
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(min=0, max=50, metavar="PERCENT", help="How many a rater sees twice. Unset: 10, or 0 for boxes."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides who gets which, and in what order.")] = 0,
    keep_burned_in: Annotated[
        bool, typer.Option("--keep-burned-in", help="Also pack DICOM files marked as showing identifying text.")
    ] = False,
    columns: Columns = None,
) -> None:
    """Write a pack for each dentist: a page that opens in a browser, to label crops or draw boxes."""
    boxes = boxes or correct is not None
    if boxes and (radiographs or classes or columns):
        raise InputError(
            "--radiographs, --classes and --column are for crops, and do not go with --boxes or --correct."
        )
    from fedmolar.api import label as api
    from fedmolar.settings.loading import load_settings

    usual_calibration, usual_repeats = (10, 0) if boxes else (50, 10)
    dealing = api.Dealing(
        [name.strip() for name in raters.split(",")],
        usual_calibration if calibration is None else calibration,
        usual_repeats if repeats is None else repeats,
        seed,
    )
    if boxes:
        api.label_boxes(source, out, dealing, correct, keep_burned_in)
    else:
        titles = load_settings("paper", with_columns(None, columns)).data.columns
        api.label_crops(source, out, dealing, radiographs, classes, titles, keep_burned_in)


def merge_labels(
    labelling: Annotated[Path, typer.Argument(help="The folder that `fedmolar label` wrote.")],
    answers: Annotated[list[Path], typer.Argument(help="The files that came back, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    majority: Annotated[
        bool, typer.Option("--majority", help="Where raters disagree, take what more than half of them say.")
    ] = False,
    settler: Annotated[str | None, typer.Option(metavar="NAME", help="Who has the newest settling pack.")] = None,
) -> None:
    """Merge the dentists' answers into a manifest or a boxes table, with a report of their agreement."""
    from fedmolar.api import label as api

    api.merge_labels(labelling, answers, out, majority, settler)
