"""`fedmolar label`: a pack for each rater, from crops or from whole radiographs."""

from __future__ import annotations

import shlex
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fedmolar.data.tables.reading import identifier
from fedmolar.dental.findings import Finding, summarise
from fedmolar.dental.labelling.dealing import deal, in_order
from fedmolar.dental.labelling.key import PRIVATE, UNREADABLE
from fedmolar.dental.labelling.packs import add_pack, pack_folder
from fedmolar.dental.labelling.sources import Source, read_crops, read_radiographs
from fedmolar.errors import InputError
from fedmolar.seeds import generator
from fedmolar_analysis.files import claim_folder, safe_name, write_csv
from fedmolar_analysis.render.wording import count

MAX_RATERS = 100


@dataclass(frozen=True)
class Dealing:
    raters: Sequence[str]
    calibration: int
    repeat_percent: float
    seed: int

    def __post_init__(self) -> None:
        names = {name.casefold() for name in self.raters}
        if "" in names or len(names) < len(self.raters) or len(names) > MAX_RATERS:
            raise InputError(f"--raters must name each of up to {MAX_RATERS} raters once, as in --raters A,B.")


def pack_crops(
    manifest: Path, out: Path, dealing: Dealing, radiographs: Path | None, classes: tuple[str, str] | None
) -> list[str]:
    """Write the packs, and return the lines to print."""
    notes = []
    if manifest.is_dir():
        if not (manifest / "manifest.csv").is_file():
            raise InputError(f"{manifest} has no manifest.csv. To draw boxes on its radiographs, add --boxes.")
        if (unlabelled := manifest / "unlabelled.csv").is_file():
            notes.append(f"These are the crops that have a label already. For the others, name {unlabelled} instead.")
        manifest = manifest / "manifest.csv"
    if radiographs and not radiographs.is_dir():
        raise InputError(f"--radiographs {radiographs} is not a folder.")
    if classes:
        classes = identifier(classes[0]), identifier(classes[1])
        if len({name.casefold() for name in (*classes, "", UNREADABLE)}) < 4:
            raise InputError(f"--classes must name two different classes, neither of them {UNREADABLE}.")
    with _claimed(out):
        return notes + _write_packs(read_crops(manifest, radiographs, classes, out), out, dealing)


def pack_radiographs(folder: Path, out: Path, dealing: Dealing, to_correct: Path | None) -> list[str]:
    """As `pack_crops`, for drawing boxes."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. With --boxes, name the one that holds the radiographs.")
    if out.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{out} is inside {folder}, where `crop` would take its pictures for radiographs.")
    if to_correct and dealing.repeat_percent:
        raise InputError("--repeats does not go with --correct: the suggested boxes would give a repeat away.")
    with _claimed(out):
        return _write_packs(read_radiographs(folder, to_correct, out), out, dealing)


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """A refusal leaves the folder empty, so that the corrected command can use it."""
    claim_folder(out)
    try:
        yield
    except InputError:
        shutil.rmtree(out / PRIVATE, ignore_errors=True)
        raise


def _write_packs(source: Source, out: Path, dealing: Dealing) -> list[str]:
    key, raters = source.key, dealing.raters
    patients = [case.patient for case in key.cases]
    hands = deal(patients, len(raters), dealing.calibration, generator(dealing.seed, "dealing"))
    if not all(hands):
        raise InputError(f"{count(len(set(patients)), 'patient')} cannot be dealt to {len(raters)} raters.")
    shared = sum(times > 1 for times in Counter(case for hand in hands for case in hand).values())
    lines = [*source.notes, f"{count(len(patients), key.noun)} of {count(len(set(patients)), 'patient')}."]
    if len(raters) > 1:
        lines[-1] += f" All raters share {shared:,}."
    for place, (rater, hand) in enumerate(zip(raters, hands, strict=True)):
        order = in_order(hand, dealing.repeat_percent, generator(dealing.seed, "order", place))
        pack = add_pack(out, key, safe_name(rater), rater, order)
        repeats = count(len(order) - len(hand), "hidden repeat")
        lines.append(f"  {rater}: {count(len(order), 'picture')}, with {repeats}, in {pack_folder(out, pack)}")
    key.save(out)
    if source.findings:
        write_csv(out / "skipped.csv", pd.DataFrame(source.findings, columns=list(Finding._fields)))
        lines += [f"Worth a look (all are in {out / 'skipped.csv'}):", *summarise(source.findings)]
    if key.placed or key.task == "boxes":
        lines.append("The packs show whole radiographs. Look for names burnt into them before you send any.")
    return [
        *lines,
        f"Give each rater their own folder, in which they open open-me.html. Keep {out / PRIVATE} to yourself.",
        f"When their answers are back: fedmolar merge-labels {shlex.quote(str(out))} ANSWERS... --out DIR",
    ]
