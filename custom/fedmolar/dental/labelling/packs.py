"""Writing a pack: a page and numbered pictures, and nothing that says what they are."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from pathlib import Path

from fedmolar.dental.labelling.key import Key, Pack
from fedmolar.dental.labelling.page import render_page
from fedmolar.dental.labelling.pictures import copy_pictures
from fedmolar.phases import counted
from fedmolar_analysis.files import write_text


def pack_folder(folder: Path, pack: Pack) -> Path:
    return folder / "packs" / pack.name


def add_pack(folder: Path, key: Key, name: str, rater: str, cases: Sequence[int], settles: bool = False) -> Pack:
    """Write a pack into the labelling folder, and add it to `key`, which the caller saves."""
    pack = Pack(id=secrets.token_hex(8), name=name, rater=rater, cases=list(cases), settles=settles)
    pictures = pack_folder(folder, pack) / "pictures"
    pictures.mkdir(parents=True, exist_ok=True)
    # In the order of showing, so that the files' times do not pair a repeat with its first.
    numbered = dict(enumerate(cases, 1))
    for number, case in counted(f"Packing pictures for {name}", numbered.items()):
        copy_pictures(folder, key, case, pictures, number)
    start = {number: key.cases[case].start for number, case in numbered.items() if key.cases[case].start}
    known = pack.model_dump(include={"id", "name", "rater"}) | key.model_dump(include={"task", "classes", "placed"})
    write_text(pack_folder(folder, pack) / "open-me.html", render_page(known | {"count": len(cases), "start": start}))
    key.packs.append(pack)
    return pack
