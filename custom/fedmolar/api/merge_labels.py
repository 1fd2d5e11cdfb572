"""`fedmolar merge-labels`: raters' answers to a manifest or a boxes table, a report, and a pack to settle the rest."""

from __future__ import annotations

import hashlib
import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from fedmolar import __version__
from fedmolar.data.images.reading import UnreadableImage, read_content
from fedmolar.dental.labelling import tables
from fedmolar.dental.labelling.dealing import in_order
from fedmolar.dental.labelling.decisions import DISPUTED, Decision, decide_all
from fedmolar.dental.labelling.key import Key, Pack, read_key
from fedmolar.dental.labelling.packs import add_pack, pack_folder
from fedmolar.dental.labelling.report import headlines, merge_sections
from fedmolar.dental.labelling.returns import Work, read_returns
from fedmolar.dental.labelling.standard import reference_standard
from fedmolar.errors import InputError
from fedmolar.seeds import generator
from fedmolar_analysis.files import claim_folder, write_csv, write_json
from fedmolar_analysis.render.wording import count
from fedmolar_analysis.render.writing import write_report

UNNAMED_SETTLER = "Settler"


def merge_labels(folder: Path, returned: Sequence[Path], out: Path, majority: bool, settler: str | None) -> list[str]:
    """Write the merge into `out`, and any new pack for settling into `folder`. Returns the lines to print."""
    key = read_key(folder)
    for pack in key.packs:
        if settler and pack.settles and pack.rater == UNNAMED_SETTLER:
            pack.rater = settler
    works, notes = read_returns(key, returned)
    _refuse_changed_images(folder, key)
    decisions = decide_all(key, works, majority)
    claim_folder(out)
    disputed = {case for case, decision in enumerate(decisions) if decision.how == DISPUTED}
    settling = _settling_packs(folder, key, disputed, settler or UNNAMED_SETTLER)
    key.save(folder)

    result = _write_tables(folder, out, key, works, decisions)
    standard = reference_standard(key, works, decisions, majority)
    digest = hashlib.sha256(result.read_bytes()).hexdigest()
    write_json(
        out / "reference_standard.json", standard | {"table": result.name, "sha256": digest, "fedmolar": __version__}
    )
    open_work = [_missing(work) for work in works if not work.pack.settles and work.missing()]
    if disputed:
        open_work.append(f"Raters disagree on {count(len(disputed), key.noun)}, left out until settled.")
    report = write_report(merge_sections(key, decisions, standard, open_work), out, "Agreement between raters")

    lines = [*notes, *headlines(standard), f"Report: {report}", *(f"Not finished: {text}" for text in open_work)]
    if disputed:
        lines.append(
            f"The answers are in {out / 'disagreements.csv'}. To settle them, merge again with the answers to:"
        )
        lines += [f"  {pack_folder(folder, pack)}" for pack in settling]
    return [*lines, _next_step(key, folder, result, sum(decision.usable for decision in decisions))]


def _refuse_changed_images(folder: Path, key: Key) -> None:
    """An answer belongs to the picture that the rater saw, not to whatever has its name now."""
    for case in key.cases:
        path = (folder / case.path).resolve()
        try:
            same = hashlib.sha256(read_content(path)).hexdigest() == case.sha256
        except UnreadableImage as error:
            raise InputError(f"{error} If the images or {folder} were moved, put them back as they lay.") from error
        if not same:
            raise InputError(f"{path} has changed since the packs were made. Put back the file that the raters saw.")


def _settling_packs(folder: Path, key: Key, disputed: set[int], settler: str) -> list[Pack]:
    """The packs that hold the disputed cases. A case is never put into a second one."""
    earlier = [pack for pack in key.packs if pack.settles]
    if new := sorted(disputed.difference(*(pack.cases for pack in earlier))):
        name = f"settle.{len(earlier) + 1}"  # No rater's folder has a dot in its name.
        add_pack(folder, key, name, settler, in_order(new, 0, generator("settling", name)), settles=True)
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


def _next_step(key: Key, folder: Path, result: Path, usable: int) -> str:
    wrote = f"Wrote {result}, with {usable:,} of {count(len(key.cases), key.noun)}."
    if key.task == "boxes":
        radiographs = shlex.quote(str((folder / key.source).resolve()))
        return (
            f"{wrote} Copy it into {radiographs}, then: fedmolar crop {radiographs} --format boxes --out DIR\n"
            f"To have the molars of other radiographs found: fedmolar locator {radiographs} --format boxes --out FILE"
        )
    command = ["fedmolar", "check", str(result)]
    if key.classes:
        command += ["--set", f"data.classes={json.dumps(key.classes, ensure_ascii=False)}"]
    return f"{wrote} Next: {shlex.join(command)}"
