"""Standing in for the raters of a labelling folder, without a browser."""

import json

from fedmolar.dental.labelling.key import read_key


def pictures(folder, pack_name):
    """The name of the case that each of a pack's pictures shows, by the picture's number."""
    key = read_key(folder)
    (pack,) = (pack for pack in key.packs if pack.name == pack_name)
    return {number: key.cases[case].name for number, case in enumerate(pack.cases, 1)}


def send_back(folder, pack_name, answer_to, path, **fields):
    """Write the file that the page downloads. `answer_to(number, name)` gives an answer, or None for none."""
    (pack,) = (pack for pack in read_key(folder).packs if pack.name == pack_name)
    answers = {number: answer_to(number, name) for number, name in pictures(folder, pack_name).items()}
    answers = {number: answer for number, answer in answers.items() if answer is not None}
    path.parent.mkdir(parents=True, exist_ok=True)
    file = {"format": 1, "pack": pack.id, "rater": pack.rater, "saved": "2026-01-01T12:00:00.000Z", "answers": answers}
    path.write_text(json.dumps(file | fields))
    return path
