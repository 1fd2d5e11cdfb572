"""`fedmolar label` and `fedmolar merge-labels`: a pack for each rater, and the merging of what they send back."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fedmolar.dental.annotations import summarise
from fedmolar.dental.labelling.key import PRIVATE, read_key
from fedmolar.dental.labelling.merging import refuse_changed_images, write_merge
from fedmolar.dental.labelling.packs import Dealing, deal_packs
from fedmolar.dental.labelling.returns import read_returns
from fedmolar.dental.labelling.sources import Source
from fedmolar.errors import InputError
from fedmolar.progress import phase, say
from fedmolar_analysis.files import write_csv
from fedmolar_analysis.folders import holding, mark, marked_as, refuse_taken

_LABELLING = "labelling"


@phase("Preparing pictures")
def label(
    source: Path,
    out: Path,
    dealing: Dealing,
    *,
    radiographs: Path | None = None,
    classes: Sequence[str] = (),
    ordered: bool = False,
    columns: Mapping[str, str] | None = None,
    boxes: bool = False,
    to_correct: Path | None = None,
    keep_burned_in: bool = False,
) -> None:
    """Write packs in which raters give each crop a class, or draw boxes on radiographs.

    Args:
        source: A table with an `image` column, or the folder that `crop` or `review` wrote. With `boxes`, radiographs.
        out: A new or empty folder, which becomes the labelling folder.
        dealing: Who gets which pictures.
        radiographs: The folder that was cut, to show where each crop lies.
        classes: The user's own, in place of the paper's.
        ordered: Whether more than two `classes` are grades.
        columns: The manifest's titles for roles, as `--column` gives them.
        boxes: Have boxes drawn.
        to_correct: With `boxes`, a boxes table to start from.
        keep_burned_in: Also pack images whose header says that identifying text is burnt into them.
    """
    if boxes and (radiographs or classes or columns):
        raise InputError("--radiographs, --classes and --column do not go with --boxes or --correct.")
    if to_correct and dealing.repeat_percent:
        raise InputError("--repeats does not go with --correct: the suggested boxes would give a repeat away.")
    reader = Source(out, keep_burned_in)
    with holding(out, _LABELLING):
        (out / PRIVATE).mkdir(0o700)
        try:
            if boxes:
                key = reader.read_radiographs(source, to_correct)
            else:
                key = reader.read_crops(source, radiographs, classes, columns, ordered)
            if not key.cases:
                raise InputError("\n".join([f"{source} has no image that can be shown.", *summarise(reader.findings)]))
            deal_packs(out, key, dealing)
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
    folder: Path, returned: Sequence[Path], out: Path, majority: bool = False, settler: str | None = None
) -> None:
    """Merge raters' answers into a manifest or a boxes table, with a report of their agreement.

    Args:
        folder: The labelling folder, which gains a pack for any new disputes.
        returned: The files that came back, or folders of them.
        out: A new or empty folder.
        majority: Let more than half of a case's raters decide it.
        settler: Who has the newest settling pack.
    """
    refuse_taken(out)
    read_key(folder)
    if not marked_as(folder):  # Its key shows that it is ours.
        mark(folder, _LABELLING)
    with holding(folder, _LABELLING, reopen=True):
        key = read_key(folder)  # Again, as another merge may have added a pack before the lock was ours.
        works = read_returns(key, returned)
        refuse_changed_images(folder, key)
        with holding(out, "labels"):
            write_merge(folder, key, works, out, majority, settler)
