"""Which rater sees which case and in what order, and each one's pack: a page, and pictures under bare numbers."""

from __future__ import annotations

import math
import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd

from fedmolar.dental.labelling.key import Key, Pack
from fedmolar.dental.labelling.pictures import copy_pictures
from fedmolar.errors import InputError
from fedmolar.progress import counted, say
from fedmolar.seeds import generator
from fedmolar_analysis.files import safe_name, write_text
from fedmolar_analysis.render.wording import count

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def deal_packs(
    folder: Path, key: Key, raters: Sequence[str], calibration: int, repeat_percent: float, seed: int
) -> None:
    """Share out the cases, and write each rater's pack.

    Args:
        folder: The labelling folder.
        key: Its key, which gains the packs.
        raters: Their names.
        calibration: How many cases all raters share, at most.
        repeat_percent: How many of their cases a rater sees twice.
        seed: Decides who gets which, and in what order.
    """
    patients = [case.patient for case in key.cases]
    hands = deal(patients, len(raters), calibration, generator(seed, "dealing"))
    whose = count(len(set(patients)), "patient")
    if not all(hands):
        raise InputError(f"{whose} cannot be dealt to {len(raters)} raters.")
    shared = sum(times > 1 for times in Counter(case for hand in hands for case in hand).values())
    say(f"{count(len(patients), key.noun)} of {whose}." + (f" All raters share {shared:,}." if len(raters) > 1 else ""))
    for place, (rater, hand) in enumerate(zip(raters, hands, strict=True)):
        order = in_order(hand, repeat_percent, generator(seed, "order", place))
        pack = add_pack(folder, key, safe_name(rater), rater, order)
        repeats = count(len(order) - len(hand), "hidden repeat")
        say(f"  {rater}: {count(len(order), 'picture')}, with {repeats}, in {pack.folder(folder)}")


def deal(patients: Sequence[str], raters: int, calibration: int, rng: np.random.Generator) -> list[list[int]]:
    """Return each rater's cases: up to `calibration` that all share, and an even part of the rest.

    `patients` has each case's patient, whose cases stay together.
    """
    groups = pd.Series(range(len(patients))).groupby(np.array(patients), sort=False).agg(list).tolist()
    shared: list[int] = []
    rest = []
    for group in (groups[place] for place in rng.permutation(len(groups))):
        if len(shared) + len(group) <= calibration:
            shared += group
        else:
            rest.append(group)
    hands = [list(shared) for _ in range(raters)]
    for group in sorted(rest, key=len, reverse=True):
        min(hands, key=len).extend(group)
    return hands


def in_order(cases: Sequence[int], repeat_percent: float, rng: np.random.Generator) -> list[int]:
    """Return `cases` shuffled, `repeat_percent` of them twice, with at least a quarter of them before each repeat."""
    order = [cases[place] for place in rng.permutation(len(cases))]
    gap = math.ceil(len(order) / 4)
    repeats = min(math.ceil(len(order) * repeat_percent / 100), len(order) - gap)
    turns: list[tuple[float, int]] = list(enumerate(order))
    for first in rng.choice(len(order) - gap, repeats, replace=False):
        turns.append((rng.uniform(first + gap, len(order)), order[first]))
    return [case for _, case in sorted(turns)]


def add_pack(folder: Path, key: Key, name: str, rater: str, cases: Sequence[int], settles: bool = False) -> Pack:
    """Write a pack, add it to the key, and return it.

    Args:
        folder: The labelling folder.
        key: Its key, which the caller saves.
        name: The name of the pack's folder.
        rater: Who will answer it.
        cases: The case that each picture shows.
        settles: Whether its answers settle disputes.
    """
    pack = Pack(id=secrets.token_hex(8), name=name, rater=rater, cases=list(cases), settles=settles)
    key.packs.append(pack)
    pictures = pack.folder(folder) / "pictures"
    pictures.mkdir(parents=True, exist_ok=True)
    # In the order of showing, so that the files' times do not pair a repeat with its first.
    for number, case in enumerate(counted(f"Packing pictures for {name}", cases), 1):
        copy_pictures(folder, key, case, pictures, number)
    write_page(folder, key, pack)
    return pack


def write_page(folder: Path, key: Key, pack: Pack) -> None:
    """Write the page of a `pack` in the labelling `folder`. Of `key`, it learns nothing that names a picture."""
    # Two studies' folders may well have one name, so a few random characters follow it.
    study = f"{safe_name(folder.resolve().name)}-{key.packs[0].id[:4]}"
    known = {
        **pack.model_dump(include={"id", "rater"}),
        **key.model_dump(include={"task", "classes", "placed"}),
        "study": study,
        "download": f"answers-{study}-{pack.name}.json",
        "count": len(pack.cases),
        "start": {number: start for number, case in enumerate(pack.cases, 1) if (start := key.cases[case].start)},
    }
    write_text(pack.folder(folder) / "open-me.html", _TEMPLATES.get_template("page.html.j2").render(pack=known))
