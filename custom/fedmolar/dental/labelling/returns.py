"""The files that raters send back, checked against the key."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from fedmolar.data.images.reading import find_files
from fedmolar.dental.classes import OVERLAP
from fedmolar.dental.cutting import tooth_at
from fedmolar.dental.labelling.key import UNREADABLE, Answer, Key, Pack
from fedmolar.errors import InputError
from fedmolar.progress import say

_MAX_FILE_BYTES = 64 * 1024**2


class _File(BaseModel):
    format: Literal[1]
    pack: str
    rater: str
    saved: AwareDatetime
    revision: int | None = None  # Rises with each of a rater's files, and is never below `saved` in milliseconds.
    answers: dict[int, Answer]
    withdrawn: list[int] = []  # Pictures that an earlier file answered, and that have no answer now.


@dataclass
class Work:
    """What has come back for one pack."""

    pack: Pack
    files: list[Path] = field(default_factory=list)
    answers: dict[int, Answer] = field(default_factory=dict)  # By the picture's number, from 1.

    def readings(self) -> dict[int, list[Answer]]:
        """Return each case's answers in the order of showing. The first counts; a second only measures the rater."""
        readings: dict[int, list[Answer]] = {}
        for number, answer in sorted(self.answers.items()):
            readings.setdefault(self.pack.cases[number - 1], []).append(answer)
        return readings


def read_returns(key: Key, paths: Sequence[Path]) -> list[Work]:
    """Return the work for every pack of `key`, from the files and folders in `paths`.

    Of several files for one pack, the latest to answer a picture or to withdraw its answer counts.
    """
    works = {pack.id: Work(pack) for pack in key.packs}
    files = {path: _read(path) for path in _files(paths)}
    for path, file in sorted(files.items(), key=lambda item: item[1].revision or 1000 * item[1].saved.timestamp()):
        if not (work := works.get(file.pack)):
            raise InputError(
                f"{path} answers another pack: one for {file.rater!r} that was not made in this labelling folder. "
                "Merge it with the folder that its pack came from."
            )
        for number, answer in file.answers.items():
            if not 1 <= number <= len(work.pack.cases) or not _possible(answer, key):
                raise InputError(
                    f"{path}: its pack cannot have given the answer to picture {number}. Ask for it again."
                )
        before, withdrawn = work.answers, set(file.withdrawn)
        work.answers = {number: answer for number, answer in before.items() if number not in withdrawn} | file.answers
        if work.files:
            changed = sum(work.answers.get(number) != answer for number, answer in before.items())
            say(f"{path.name} is {work.pack.rater}'s later file, and changes {changed} of the answers before it.")
        work.files.append(path)
    return list(works.values())


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = [file for file in find_files(path) if file.suffix.lower() == ".json"] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no .json file of answers.")
        yield from found


def _read(path: Path) -> _File:
    try:
        with path.open("rb") as file:
            return _File.model_validate_json(file.read(_MAX_FILE_BYTES).decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not a whole file of answers. A rater gets one from the page's button Download answers."
        ) from error


def _possible(answer: Answer, key: Key) -> bool:
    if isinstance(answer, str):
        return answer == UNREADABLE or (key.task == "classes" and answer in (key.classes or OVERLAP.subclasses))
    slack = 1e-9  # A box that ends at the picture's edge may pass it by a rounding error.
    return key.task == "boxes" and all(
        0 <= box.left < box.right <= 1 + slack and 0 <= box.top < box.bottom <= 1 + slack and tooth_at(box, 1) == tooth
        for tooth, box in answer.items()
    )
