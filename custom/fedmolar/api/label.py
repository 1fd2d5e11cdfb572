"""`fedmolar label` and `fedmolar merge-labels`: a pack for each rater, and the merging of what they send back."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fedmolar.dental.labelling.key import PRIVATE, Key, read_key
from fedmolar.dental.labelling.merging import refuse_changed_images, write_merge
from fedmolar.dental.labelling.packs import Dealing, deal_packs
from fedmolar.dental.labelling.returns import read_returns
from fedmolar.dental.labelling.sources import Source
from fedmolar.errors import InputError
from fedmolar.progress import phase, say
from fedmolar_analysis.folders import holding, mark, marked_as, refuse_taken

_LABELLING = "labelling"


def label_crops(
    manifest: Path,
    out: Path,
    dealing: Dealing,
    radiographs: Path | None = None,
    classes: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    keep_burned_in: bool = False,
    ordered: bool = False,
) -> None:
    """Write packs in which raters give each crop a class.

    Args:
        manifest: A table with an `image` column, or the folder that `crop` or `review` wrote.
        out: A new or empty folder, which becomes the labelling folder.
        dealing: Who gets which crops.
        radiographs: The folder that was cut, to show where each crop lies.
        classes: The user's own, in place of the paper's.
        columns: The manifest's titles for roles, as `--column` gives them.
        keep_burned_in: Also pack images whose header says that identifying text is burnt into them.
        ordered: Whether more than two `classes` are grades.
    """
    source = Source(out, keep_burned_in)
    _write_packs(source, lambda: source.read_crops(manifest, radiographs, classes, columns, ordered), dealing)


def label_boxes(
    folder: Path, out: Path, dealing: Dealing, to_correct: Path | None = None, keep_burned_in: bool = False
) -> None:
    """As `label_crops`, for drawing boxes on the images in `folder`, starting from any boxes table `to_correct`."""
    if to_correct and dealing.repeat_percent:
        raise InputError("--repeats does not go with --correct: the suggested boxes would give a repeat away.")
    source = Source(out, keep_burned_in)
    _write_packs(source, lambda: source.read_radiographs(folder, to_correct), dealing)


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


@phase("Preparing pictures")
def _write_packs(source: Source, read: Callable[[], Key], dealing: Dealing) -> None:
    with holding(source.out, _LABELLING) as out:
        (out / PRIVATE).mkdir(0o700)
        try:
            deal_packs(out, key := read(), dealing)
            key.save(out)
        except BaseException:  # Packs without a key could never be merged, and the next try needs the folder empty.
            for ours in (PRIVATE, "packs"):
                shutil.rmtree(out / ours, ignore_errors=True)
            raise
        source.report(key)
    say(f"Give each rater their own folder, in which they open open-me.html. Keep {out / PRIVATE} to yourself.")
    say(f"When their answers are back: fedmolar merge-labels {shlex.quote(str(out))} ANSWERS... --out DIR")
