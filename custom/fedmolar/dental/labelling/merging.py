"""Raters' answers to a manifest or a boxes table, a report, and a pack to settle the rest."""

from __future__ import annotations

import hashlib
import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from fedmolar import __version__
from fedmolar.data.images.reading import UnreadableImage, image_hash
from fedmolar.dental.labelling import tables
from fedmolar.dental.labelling.decisions import DISPUTED, Decision, decide_all
from fedmolar.dental.labelling.key import Key, Pack
from fedmolar.dental.labelling.packs import add_pack, in_order, write_page
from fedmolar.dental.labelling.report import headlines, merge_sections
from fedmolar.dental.labelling.returns import Work
from fedmolar.dental.labelling.standard import between_raters, reference_standard, within_raters
from fedmolar.errors import InputError
from fedmolar.progress import say
from fedmolar.seeds import generator
from fedmolar_analysis.files import write_csv, write_json
from fedmolar_analysis.render.wording import count
from fedmolar_analysis.render.writing import write_report

_UNNAMED_SETTLER = "Settler"


def refuse_changed_images(folder: Path, key: Key) -> None:
    """Raise InputError unless each image of `key`, found from the labelling `folder`, is the one that raters saw."""
    for case in key.cases:
        path = (folder / case.path).resolve()
        try:
            same = image_hash(path) == case.sha256
        except UnreadableImage as error:
            raise InputError(f"{error} If the images or {folder} were moved, put them back as they lay.") from error
        if not same:
            raise InputError(f"{path} has changed since the packs were made. Put back the file that the raters saw.")


def write_merge(folder: Path, key: Key, works: Sequence[Work], out: Path, majority: bool, settler: str | None) -> None:
    """Decide each case, write the tables and the report, and say what comes next.

    Args:
        folder: The labelling folder, which gains a pack for any new disputes.
        key: Its key.
        works: What has come back for each pack.
        out: An empty folder for the merge.
        majority: Let more than half of a case's raters decide it.
        settler: Who has the newest settling pack.
    """
    disputed = {case for case, decision in enumerate(decide_all(key, works, majority)) if decision.how == DISPUTED}
    settling = _prepare_settling(folder, key, disputed, settler)
    decisions = decide_all(key, works, majority)  # Again, as a settler may have been renamed.
    result = _write_tables(folder, out, key, works, decisions)
    rating = [work for work in works if not work.pack.settles]
    between, within = between_raters(key, rating), within_raters(key, rating)
    standard = reference_standard(key, rating, decisions, between, within, majority)
    standard |= {"table": result.name, "sha256": hashlib.sha256(result.read_bytes()).hexdigest()}
    write_json(out / "reference_standard.json", standard | {"fedmolar": __version__})
    open_work = [_missing(work) for work in rating if work.missing()]
    if disputed:
        open_work.append(f"Raters disagree on {count(len(disputed), key.noun)}, left out until settled.")
    sections = merge_sections(key, decisions, standard, between, within, open_work)
    report = write_report(sections, out, "Agreement between raters")

    say("\n".join([*headlines(standard, between, within), f"Report: {report}"]))
    for text in open_work:
        say(f"Not finished: {text}")
    for pack in settling:
        say(f"To settle disputes, merge again with the answers to {pack.folder(folder)}")
    usable = sum(decision.usable for decision in decisions)
    say(f"Wrote {result}, with {usable:,} of {count(len(key.cases), key.noun)}. {_next_step(key, folder, result)}")


def _prepare_settling(folder: Path, key: Key, disputed: set[int], settler: str | None) -> list[Pack]:
    """Return the packs that hold the disputed cases. A case is never put into a second one."""
    earlier = [pack for pack in key.packs if pack.settles]
    if new := sorted(disputed.difference(*(pack.cases for pack in earlier))):
        name = f"settle.{len(earlier) + 1}"  # No rater's folder has a dot in its name.
        add_pack(folder, key, name, _UNNAMED_SETTLER, in_order(new, 0, generator("settling", name)), settles=True)
    # A name is for the newest pack, and corrects that pack's old name everywhere. Other settlers keep theirs.
    replaced = (_UNNAMED_SETTLER, key.packs[-1].rater)
    for pack in key.packs:
        if settler and pack.settles and pack.rater in replaced:
            pack.rater = settler
            write_page(folder, key, pack)
    key.save(folder)
    return [pack for pack in key.packs if pack.settles and disputed.intersection(pack.cases)]


def _write_tables(folder: Path, out: Path, key: Key, works: Sequence[Work], decisions: Sequence[Decision]) -> Path:
    write_csv(out / "answers.csv", tables.answers(key, works))
    write_csv(out / "disagreements.csv", tables.disagreements(key, decisions))
    write_csv(out / "left-out.csv", tables.left_out(key, decisions))
    if key.task == "boxes":
        write_csv(result := out / "boxes.csv", tables.boxes(key, decisions))
    else:
        write_csv(result := out / "manifest.csv", tables.manifest(key, decisions, folder, out))
    return result


def _missing(work: Work) -> str:
    rater, pictures, missing = work.pack.rater, count(len(work.pack.cases), "picture"), work.missing()
    if not work.files:
        return f"There is no file from {rater}, who has {pictures}."
    return f"{rater} has not answered {len(missing):,} of {pictures}, the first being number {missing[0]}."


def _next_step(key: Key, folder: Path, result: Path) -> str:
    if key.task == "boxes":
        # The table is read where it lies. Copied among the radiographs, it could replace one that holds more boxes.
        given = shlex.join([str((folder / key.source).resolve()), "--boxes", str(result)])
        return (
            f"Next: fedmolar crop {given} --out DIR\n"
            f"To have the molars of other radiographs found: fedmolar locator {given} --out FILE"
        )
    classes = ["--set", f"data.classes={json.dumps(key.classes, ensure_ascii=False)}"] if key.classes else []
    classes += ["--set", "data.ordered=true"] if len(key.classes or ()) > 2 and key.ordered else []
    return f"Next: {shlex.join(['fedmolar', 'check', str(result), *classes])}"
