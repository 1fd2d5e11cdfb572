"""Raters' answers to a manifest or a boxes table, a report, and a pack to settle the rest."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar import __version__
from fedmolar.data.fingerprint import file_hash
from fedmolar.data.images.reading import UnreadableImage, image_hash
from fedmolar.data.reference_standard import STANDARD_FILE
from fedmolar.dental.cutting import ROOTS
from fedmolar.dental.formats.boxes import boxes_table
from fedmolar.dental.labelling.decisions import AGREEMENT, DISPUTED, SETTLED, Decision, decide_all
from fedmolar.dental.labelling.key import Answer, Case, Key, Pack, relative
from fedmolar.dental.labelling.packs import add_pack, in_order, write_page
from fedmolar.dental.labelling.report import headlines, merge_sections
from fedmolar.dental.labelling.returns import Work
from fedmolar.dental.labelling.standard import measure_agreement, reference_standard
from fedmolar.errors import InputError
from fedmolar.progress import say
from fedmolar.seeds import generator
from fedmolar_analysis.files import write_csv, write_json
from fedmolar_analysis.render.wording import applicable, count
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
    result = out / ("boxes.csv" if key.task == "boxes" else "manifest.csv")
    disagreements = _disagreements(key, decisions)
    left_out = [
        (case.name, each.why_unused) for case, each in zip(key.cases, decisions, strict=True) if not each.usable
    ]
    write_csv(result, _boxes(key, decisions) if key.task == "boxes" else _manifest(key, decisions, folder, out))
    write_csv(out / "answers.csv", pd.concat(_answers(key, work) for work in works))
    write_csv(out / "disagreements.csv", disagreements)
    write_csv(out / "left-out.csv", pd.DataFrame(left_out, columns=["image", "reason"]))
    rating = [work for work in works if not work.pack.settles]
    between, within = measure_agreement(key, rating)
    standard = reference_standard(key, rating, decisions, between, within, majority)
    write_json(
        out / STANDARD_FILE, standard | {"table": result.name, "sha256": file_hash(result), "fedmolar": __version__}
    )
    open_work = applicable(
        *map(_missing, rating),
        disputed and f"Raters disagree on {count(len(disputed), key.noun)}, left out until settled.",
    )
    sections = merge_sections(key, decisions, disagreements, standard, between, within, open_work)
    report = write_report(sections, out, "Agreement between raters")

    lines = [
        *headlines(standard, between, within),
        f"Report: {report}",
        *(f"Not finished: {text}" for text in open_work),
        *(f"To settle disputes, merge again with the answers to {pack.folder(folder)}" for pack in settling),
        f"Wrote {result}, with {len(decisions) - len(left_out):,} of {count(len(key.cases), key.noun)}. "
        + _next_step(key, folder, result),
    ]
    say("\n".join(lines))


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


def _missing(work: Work) -> str:
    """What a rater has yet to send, if anything."""
    rater, pictures = work.pack.rater, count(len(work.pack.cases), "picture")
    if not work.files:
        return f"There is no file from {rater}, who has {pictures}."
    if missing := set(range(1, len(work.pack.cases) + 1)) - work.answers.keys():
        return f"{rater} has not answered {len(missing):,} of {pictures}, the first being number {min(missing)}."
    return ""


def _next_step(key: Key, folder: Path, result: Path) -> str:
    if key.task == "boxes":
        # The table is read where it lies. Copied among the radiographs, it could replace one that holds more boxes.
        given = shlex.join([str((folder / key.source).resolve()), "--boxes", str(result)])
        return (
            f"Next: fedmolar crop {given} --out DIR\n"
            f"To have the molars of other radiographs found: fedmolar locator {given} --out FILE"
        )
    options = applicable(
        key.classes and "--set " + shlex.quote(f"data.classes={json.dumps(key.classes, ensure_ascii=False)}"),
        len(key.classes or ()) > 2 and key.ordered and "--set data.ordered=true",
    )
    return " ".join(["Next: fedmolar check", shlex.quote(str(result)), *options])


def _manifest(key: Key, decisions: Sequence[Decision], folder: Path, out: Path) -> pd.DataFrame:
    """Labels are written as words, since `1` means opposite things in two of a manifest's schemes."""
    rows = [
        {"image": case.path, "label": key.label_of(str(decision.answer)), "subclass": decision.subclass}
        | case.cells
        | decision.origin
        for case, decision in zip(key.cases, decisions, strict=True)
        if decision.usable
    ]
    columns = ["image", "label", *([] if key.classes else ["subclass"]), *key.cases[0].cells]
    table = pd.DataFrame([*rows, *key.kept], columns=[*columns, "labelled_by", "decided_by"])
    for column in table.columns.intersection(["image", f"image_{ROOTS}"]):
        table[column] = table[column].map(lambda path: path and relative(folder / path, out))
    return table


def _boxes(key: Key, decisions: Sequence[Decision]) -> pd.DataFrame:
    usable = [(case, decision) for case, decision in zip(key.cases, decisions, strict=True) if decision.usable]
    drawn = {case.name: {tooth: case.in_pixels(box) for tooth, box in each.boxes.items()} for case, each in usable}
    origins = pd.DataFrame({case.name: each.origin for case, each in usable}, ["labelled_by", "decided_by"])
    return boxes_table(drawn).join(origins.T, on="image")


def _answers(key: Key, work: Work) -> pd.DataFrame:
    pack, cases = work.pack, [key.cases[place] for place in work.pack.cases]
    return pd.DataFrame(
        {
            "rater": pack.rater,
            "picture": range(1, len(cases) + 1),
            "image": [case.name for case in cases],
            "showing": np.where(pd.Index(pack.cases).duplicated(), "repeat", "settling" if pack.settles else "first"),
            "answer": [_written(work.answers.get(number, ""), case) for number, case in enumerate(cases, 1)],
        }
    )


def _disagreements(key: Key, decisions: Sequence[Decision]) -> pd.DataFrame:
    """The cases that had differing answers, be it only in the paper's letter or digit."""
    rows = []
    for case, decision in zip(key.cases, decisions, strict=True):
        given = {rater: _written(answer, case) for rater, answer in decision.readings.items()}
        if len(set(given.values())) > 1 and (decision.how != AGREEMENT or key.task == "classes"):
            outcome = "same label, other class" if decision.how == AGREEMENT else decision.how
            settled = _written(decision.answer, case) if decision.how == SETTLED else ""
            rows.append((case.name, outcome, "; ".join(f"{rater}: {text}" for rater, text in given.items()), settled))
    return pd.DataFrame(rows, columns=["image", "outcome", "answers", "settled_as"]).sort_values(
        "outcome", kind="stable"
    )


def _written(answer: Answer, case: Case) -> str:
    if isinstance(answer, str):
        return answer
    teeth = [f"{tooth} at {tuple(case.in_pixels(box))}" for tooth, box in sorted(answer.items())]
    return " and ".join(teeth) or "neither molar"
