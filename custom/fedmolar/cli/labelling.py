"""The commands by which dentists label cases: `label`, `merge-labels` and `review`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Classes, Columns, MoreClasses, all_classes, titles_of
from fedmolar.errors import InputError
from fedmolar.progress import phase, say

_LABELLING = "labelling"  # The mark of the folder.
_MAX_RATERS = 100


@phase("Preparing pictures")
def label(
    source: Annotated[
        Path, typer.Argument(help="A manifest of crops, or what `crop` or `review` wrote. With --boxes, radiographs.")
    ],
    raters: Annotated[str, typer.Option(metavar="A,B,...", help="Who labels. Each gets a pack.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    radiographs: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The radiographs that were cut, to show where each crop lies.")
    ] = None,
    classes: Classes = None,
    more_classes: MoreClasses = None,
    ordered: Annotated[bool, typer.Option("--ordered", help="The --classes are grades, the mildest first.")] = False,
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
    import pandas as pd

    from fedmolar.dental.annotations import summarise
    from fedmolar.dental.labelling.key import PRIVATE
    from fedmolar.dental.labelling.packs import deal_packs
    from fedmolar.dental.labelling.sources import Source
    from fedmolar_analysis.files import write_csv
    from fedmolar_analysis.folders import holding

    boxes = boxes or correct is not None
    usual_calibration, usual_repeats = (10, 0) if boxes else (50, 10)
    calibration = usual_calibration if calibration is None else calibration
    repeats = usual_repeats if repeats is None else repeats
    names = [name.strip() for name in raters.split(",")]
    if len(set(map(str.casefold, names)) - {""}) < len(names) or len(names) > _MAX_RATERS:
        raise InputError(f"--raters must name each of up to {_MAX_RATERS} raters once, as in --raters A,B.")
    named, titles = all_classes(classes, more_classes), titles_of(columns)
    if boxes and (radiographs or named or titles):
        raise InputError("--radiographs, --classes and --column do not go with --boxes or --correct.")
    if correct and repeats:
        raise InputError("--repeats does not go with --correct: the suggested boxes would give a repeat away.")
    reader = Source(out, keep_burned_in)
    with holding(out, _LABELLING):
        (out / PRIVATE).mkdir(0o700)
        try:
            if boxes:
                key = reader.read_radiographs(source, correct)
            else:
                key = reader.read_crops(source, radiographs, named, titles, ordered)
            if not key.cases:
                raise InputError("\n".join([f"{source} has no image that can be shown.", *summarise(reader.findings)]))
            deal_packs(out, key, names, calibration, repeats, seed)
            key.save(out)
        except BaseException:  # Packs without a key could never be merged, and the next try needs the folder empty.
            for ours in (PRIVATE, "packs"):
                shutil.rmtree(out / ours, ignore_errors=True)
            raise
        if reader.findings:
            write_csv(out / "skipped.csv", pd.DataFrame(reader.findings))
            say("\n".join([f"Worth a look (all are in {out / 'skipped.csv'}):", *summarise(reader.findings)]))
    if key.placed or boxes:
        say("The packs show whole radiographs. Headers seldom tell of names burnt into them: look before you send.")
    say(f"Give each rater their own folder, in which they open open-me.html. Keep {out / PRIVATE} to yourself.")
    say(f"When their answers are back: fedmolar merge-labels {shlex.quote(str(out))} ANSWERS... --out DIR")


@phase("Merging")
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
    from fedmolar.dental.labelling.key import read_key
    from fedmolar.dental.labelling.merging import refuse_changed_images, write_merge
    from fedmolar.dental.labelling.returns import read_returns
    from fedmolar_analysis.folders import holding, mark, marked_as, refuse_taken

    refuse_taken(out)
    read_key(labelling)
    if not marked_as(labelling):  # Its key shows that it is ours.
        mark(labelling, _LABELLING)
    with holding(labelling, _LABELLING, reopen=True):
        key = read_key(labelling)  # Again, as another merge may have added a pack before the lock was ours.
        works = read_returns(key, answers)
        refuse_changed_images(labelling, key)
        with holding(out, "labels"):
            write_merge(labelling, key, works, out, majority, settler)


def review(
    run: Annotated[Path, typer.Argument(help="A finished run, or a hospital's own folder of a study.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder, for doubtful.csv.")],
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many to read again, among as many others. Unset: a tenth."),
    ] = None,
) -> None:
    """Rank a run's cases by how firmly their held-out score contradicts their label, for `label` to pack."""
    from fedmolar.api import review as api

    api.review(run, out, top)
