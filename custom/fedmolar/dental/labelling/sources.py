"""The cases to label, from a manifest of crops or a folder of radiographs. Reading them stores their pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from fedmolar.data.cases import REREAD
from fedmolar.data.images.borders import picture_extent, without_border
from fedmolar.data.images.picture import Picture
from fedmolar.data.images.reading import UnreadableImage, as_text, read_picture
from fedmolar.data.manifest import read_images
from fedmolar.data.tables.cells import identifier
from fedmolar.data.tables.labels import refuse_like_classes
from fedmolar.dental.annotations import Finding, summarise
from fedmolar.dental.collection import NameIndex, find_radiographs
from fedmolar.dental.cutting import ROOTS, tooth_at
from fedmolar.dental.labelling.key import UNREADABLE, Case, Key, relative
from fedmolar.dental.labelling.pictures import find_crop, store_crop, store_radiograph
from fedmolar.dental.molars import find_molars
from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError
from fedmolar.progress import counted, say
from fedmolar_analysis.task import MAX_CLASSES

_WRITTEN_BY_MERGE = ["image", "label", "subclass", "labelled_by", "decided_by"]
_BURNED_IN = "left out: its DICOM header says that identifying text is burnt in; --keep-burned-in packs it"


@dataclass
class Source:
    """Reads the images of one labelling folder.

    Attributes:
        out: The labelling folder.
        keep_burned_in: Also take images whose header says that identifying text is burnt into them.
        findings: What was left out, or is worth a look.
    """

    out: Path
    keep_burned_in: bool
    findings: list[Finding] = field(default_factory=list)

    def read_crops(
        self,
        manifest: Path,
        radiographs: Path | None,
        classes: Sequence[str] | None,
        columns: Mapping[str, str] | None,
        ordered: bool,
    ) -> Key:
        """Return the key, as yet without packs, for labelling crops.

        Args:
            manifest: A table with an `image` column, or the folder that `crop` or `review` wrote.
            radiographs: The folder that was cut, to show where each crop lies.
            classes: The user's own, in place of the paper's.
            columns: The manifest's titles for roles, as `--column` gives them.
            ordered: Whether more than two `classes` are grades.
        """
        manifest = _manifest_file(manifest)
        ordered = ordered or len(classes or ()) <= 2
        key = Key(task="classes", classes=_own_classes(classes), ordered=ordered, source=relative(manifest, self.out))
        table, paths, patients = read_images(manifest, columns)
        cells = table.cells
        for note in (*table.notes, *table.warnings):
            say(str(note))
        if radiographs and "radiograph" not in cells:
            raise InputError(
                f"{manifest} has no column named radiograph, which --radiographs needs. `crop` writes one."
            )
        if {"label", "doubt", REREAD} <= set(cells):
            cells = _to_reread(key, cells.drop(columns=["likeliest", "doubt"], errors="ignore"), paths)
        elif "label" in cells and cells["label"].ne("").any():
            say(f"The labels that {manifest.name} already has are neither shown nor merged.")
        if "radiograph" in cells and not radiographs:
            say("Raters will see the crops alone. --radiographs FOLDER also shows where each one lies.")
        for column in cells.columns.intersection([f"image_{ROOTS}"]):
            cells[column] = cells[column].map(lambda path: path and relative(manifest.parent / path, self.out))
        wholes = NameIndex(find_radiographs(radiographs)[0] if radiographs else [])
        rows = cells.drop(columns=_WRITTEN_BY_MERGE, errors="ignore").to_dict("index")
        for row, others in counted("Preparing crops", rows.items()):
            name = cells.at[row, "image"]
            if picture := self._add_case(key, Path(paths[row]), name, patients[row] or name, others):
                named = filter(None, (self._read(one.path) for one in wholes.look_up(others.get("radiograph", ""))))
                place = next(filter(None, (find_crop(picture.pixels, whole.pixels) for whole in named)), None)
                if radiographs and not place:
                    self.findings.append(Finding(name, "shown alone: no usable radiograph of its name holds this crop"))
                key.placed |= place is not None
                store_crop(self.out, len(key.cases) - 1, picture.pixels, place)
        if radiographs and key.cases and not key.placed:
            lost = f"No crop can be shown in a radiograph under {radiographs}. Name the folder that was cut."
            raise InputError("\n".join([lost, *summarise(self.findings)]))
        return key

    def read_radiographs(self, folder: Path, to_correct: Path | None) -> Key:
        """Return the key for drawing on the radiographs in `folder`, starting from any boxes table `to_correct`."""
        if self.out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{self.out} is inside {folder}, where `crop` would take its pictures for radiographs.")
        key = Key(task="boxes", source=relative(folder, self.out))
        radiographs, self.findings = find_radiographs(folder)
        marked, findings = find_radiographs(folder, "boxes", to_correct) if to_correct else (radiographs, [])
        if not (by_path := {radiograph.path: radiograph for radiograph in marked}):
            raise InputError(f"{to_correct} names none of the radiographs in {folder}.")
        self.findings += [finding for finding in findings if finding.file == str(to_correct)]
        for radiograph in counted("Preparing radiographs", radiographs):
            path = radiograph.path
            if picture := self._add_case(key, path, path.relative_to(folder).as_posix(), radiograph.original, {}):
                molars = find_molars(by_path.get(path, radiograph), "fdi", picture)
                self.findings += molars.skipped
                shown = Box(*picture_extent(picture.pixels))
                # The page numbers a box by its side, whatever the table called it.
                start = {tooth_at(box, 1): box for box in (each.as_share_of(shown) for each in molars.boxes.values())}
                key.cases[-1].shown, key.cases[-1].start = shown, start
                store_radiograph(self.out, len(key.cases) - 1, without_border(picture.pixels))
        return key

    def _read(self, path: Path) -> Picture | None:
        """Every picture that a rater sees passes here."""
        try:
            picture = read_picture(path)
        except UnreadableImage as error:
            self.findings.append(Finding(as_text(path), "left out: unreadable image", detail=error.reason))
            return None
        if picture.burned_in and not self.keep_burned_in:
            self.findings.append(Finding(as_text(path), _BURNED_IN))
            return None
        return picture

    def _add_case(self, key: Key, path: Path, name: str, patient: str, cells: dict) -> Picture | None:
        if not (picture := self._read(path)):
            return None
        key.cases.append(
            Case(
                name=name,
                path=relative(path, self.out),
                sha256=picture.sha256,
                patient=patient,
                size=(picture.pixels.shape[1], picture.pixels.shape[0]),
                cells=cells,
                turn=picture.turn,
            )
        )
        return picture


def _to_reread(key: Key, cells: pd.DataFrame, paths: pd.Series) -> pd.DataFrame:
    """The rows that `review` marked. The others go into the key with their labels, so that a merge has every case."""
    if not cells["label"].isin(key.labels.classes).all():
        raise InputError("The reviewed labels are of other classes. Add the --classes that `fedmolar review` printed.")
    key.kept = cells.assign(image=paths)[cells[REREAD] == ""].to_dict("records")
    say(f"Only the cases marked in the column {REREAD} are packed. The other {len(key.kept):,} keep their labels.")
    return cells[cells[REREAD] != ""]


def _manifest_file(given: Path) -> Path:
    if not given.is_dir():
        return given
    if (doubtful := given / "doubtful.csv").is_file():
        return doubtful
    if not (given / "manifest.csv").is_file():
        raise InputError(f"{given} has no manifest.csv. To draw boxes on its radiographs, add --boxes.")
    if (unlabelled := given / "unlabelled.csv").is_file():
        say(f"These are the crops that have a label already. For the others, name {unlabelled} instead.")
    return given / "manifest.csv"


def _own_classes(classes: Sequence[str] | None) -> tuple[str, ...] | None:
    """Names that `check` could not tell apart are refused now, before anybody has labelled with them."""
    if not classes:
        return None
    names = tuple(map(identifier, classes))
    refuse_like_classes(names)
    if len(names) > MAX_CLASSES or UNREADABLE in map(str.casefold, names):
        raise InputError(f"--classes takes up to {MAX_CLASSES}, and cannot name {UNREADABLE}, which is always offered.")
    return names
