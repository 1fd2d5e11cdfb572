"""Manifests, or folders with one subfolder a class, as one table of cases. No image is decoded here."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fedmolar.data.cases import COLUMNS, OF_ONE_VIEW, Manifest
from fedmolar.data.class_folders import read_class_folders
from fedmolar.data.image_paths import image_paths
from fedmolar.data.reference_standard import read_standard
from fedmolar.data.tables.cells import category_key, identifier, map_texts, split_of
from fedmolar.data.tables.labels import read_labels
from fedmolar.data.tables.patients import named_patients, with_copies_joined, with_dicom_ids
from fedmolar.data.tables.roles import column_key, may_have_role
from fedmolar.data.tables.sheets import MAX_MANIFEST_ROWS
from fedmolar.data.tables.table import InputTable, read_table
from fedmolar.errors import InputError
from fedmolar.settings.schema import WIDE, DataSettings
from fedmolar_analysis.task import Task

# Where `crop` knew no patient, it names one after the picture's file, and repeats that name in this column.
ASSUMED_PATIENT = "assumed_patient"
_OPTIONAL = ("site", "patient", "split", "subclass")
# Columns of the run folder's tables. A user's column of such a name is kept as manifest_NAME.
_RESERVED = ("case", "fold", "model", "variant", "seed", "logit", "score", "subclass")


def read_manifests(
    paths: Sequence[Path],
    task: Task,
    settings: DataSettings,
    subgroups: Sequence[str] = (),
    view: str = WIDE,
    literal_patients: bool = False,
) -> Manifest:
    """Read the tables of a study's cases.

    Args:
        paths: One manifest or folder of classes, or one a site.
        task: What the labels are.
        settings: How the columns and the patients are found.
        subgroups: Columns that the analysis uses. They are named as they are spelt here.
        view: Where a table has the column `image_VIEW`, its files stand in for those of `image`.
        literal_patients: Refuse rows whose patient or label is not simply what their own cell says.

    Returns:
        The cases, with every problem of the tables among its `errors`.
    """
    manifest, parts = Manifest(task), []
    for number, (path, site) in enumerate(zip(paths, _default_sites(paths), strict=True), 1):
        try:
            if path.is_dir():
                table = read_class_folders(path, task, settings)
            else:
                table = read_table(path, ("image", "label"), MAX_MANIFEST_ROWS, _OPTIONAL, settings.columns)
            for role in _OPTIONAL:
                table.find(role)
            table.refuse_open("split")
            if len(paths) > 1 and not any(table.cells.get("split", ())):
                _refuse_split_by_file(table, site)
            if not (settings.sites or any(may_have_role(name, "site") for name in subgroups)):
                table.refuse_open("site")
            cases = _read_cases(table, task, site)
            if view != WIDE and f"image_{view}" in cases:
                # The wide image is kept at hand, since it is the one to show a person.
                own = cases.filter(regex=f"^({OF_ONE_VIEW})$")
                wide = own.add_suffix(f"_{WIDE}")
                cases = cases.drop(columns=[f"image_{view}", *own.filter(like="roi_")])
                cases = cases.assign(image=image_paths(table, f"image_{view}"), crop_recipe=view, **wide)
                manifest.view = view
            prefix = f"{site}/" if len(paths) > 1 else ""
            cases["patient"] = _patients(table, cases["image"], prefix, settings)
            if literal_patients:
                _refuse_inferred(table, task, cases["patient"], prefix, settings)
            # Simulated sites are dealt from all the cases, so a record is then about no site in particular.
            sites = () if settings.sites else cases["site"].unique()
            manifest.standards += filter(None, [read_standard(path if path.is_dir() else path.parent, table, sites)])
        except InputError as error:
            manifest.errors.append(str(error))
            continue
        parts.append(cases)
        manifest.origins += [(path, row) for row in table.cells.index]
        manifest.notes += [f"Manifest {number}: {note}" if len(paths) > 1 else note for note in table.notes]
        manifest.warnings += table.warnings
        manifest.errors += table.errors
    if parts:
        spelling = {column_key(name): name for name in subgroups if column_key(name) not in COLUMNS}
        manifest.cases = pd.concat(parts, ignore_index=True).fillna("").rename(columns=spelling)
    return manifest


def read_images(path: Path, columns: Mapping[str, str] | None = None) -> tuple[InputTable, pd.Series, pd.Series]:
    """Read a manifest that need have no labels.

    Args:
        path: Its file.
        columns: The titles that the user gave for roles.

    Returns:
        The table, each row's image as an absolute path, and each row's patient, or "" where that is not known.
    """
    table = read_table(path, ("image",), MAX_MANIFEST_ROWS, ("label", *_OPTIONAL), columns)
    paths = image_paths(table)
    table.flag(paths[paths.duplicated() & (paths != "")], "the image is in an earlier row too. Keep one.")
    if table.errors:
        raise InputError("\n".join(table.errors))
    patients = _with_dicom_ids(table, named_patients(table), paths)
    return table, paths, with_copies_joined(table, patients, table.cells["image"])


def _default_sites(paths: Sequence[Path]) -> list[str]:
    """Several manifests are named by their files or, where those are alike, by their folders."""
    if len(paths) == 1:
        return ["site-1"]
    whole = [path.parent.resolve() / path.name for path in paths]
    for depth in range(max((len(path.parts) for path in whole), default=1)):
        names = ["-".join(path.parts[-1 - depth : -1]) if depth else path.stem for path in whole]
        if len(set(names)) == len(names):
            return names
    if len(set(whole)) < len(whole):
        raise InputError(f"{max(whole, key=whole.count)} is named twice. Name each manifest once.")
    return [f"{path.parent.name}-{path.name}" for path in whole]


def _refuse_split_by_file(table: InputTable, name: str) -> None:
    """One of several manifests may be a whole split, and say so only by its `name` or in a column of one value."""
    table.refuse_open("split", [column for column, text in table.cells.iloc[0].items() if split_of(text)])
    if any(map(split_of, re.findall("[A-Za-z]+", name))) and "split" not in table.columns:
        raise InputError(
            f"{table.path} is by its name a part of your own split, but would be split at random. To keep yours, give "
            "each manifest the columns site and split. If the name means no split, add --column split="
        )


def _read_cases(table: InputTable, task: Task, default_site: str) -> pd.DataFrame:
    cells = table.cells
    for role in cells.columns.intersection(["label", "site"]):
        table.flag(cells[role][cells[role] == ""], f"{role} is empty. Fill it in, or remove the row.")
    cases = read_labels(table, task).assign(image=image_paths(table), patient="")
    cases["site"] = map_texts(cells["site"], identifier) if "site" in cells else default_site
    splits = map_texts(typed := cells.get("split", pd.Series("", cells.index)), split_of)
    table.flag(typed[splits.isna()], "unknown split {}. Use train, validation, test or nothing.")
    for name in cells.columns.intersection(_RESERVED):
        if name != "subclass" or (cells[name].ne("").any() and cases["subclass"].eq("").all()):
            table.rename(name, f"manifest_{name}")
            table.notes.append(f"Column {name} is kept as manifest_{name}.")
    cases = cases.assign(split=splits.fillna(""))[list(COLUMNS)]
    return cases.join(table.cells.drop(columns=list(COLUMNS), errors="ignore"))


def _patients(table: InputTable, paths: pd.Series, prefix: str, settings: DataSettings) -> pd.Series:
    """From the manifest, else from DICOM. Only the user can say that every other image is another patient's."""
    patients, files = named_patients(table), table.cells["image"].str.replace("\\", "/")
    if not settings.one_image_per_patient:
        patients = _with_dicom_ids(table, patients, paths)
        likely = next((name for name in table.cells if may_have_role(name, "patient")), None)
        option = table.option("patient", likely) if likely else "--column patient=TITLE"
        remedy = "Fill in the patient" if "patient" in table.cells else f"Give a patient column, or add {option}"
        table.flag(
            patients[(patients == "") & (paths != "")],
            "no patient is named, here or in a DICOM header, so one person's images could be both trained and tested "
            f"on. {remedy}. If nobody has two images, add --set data.one_image_per_patient=true",
        )
        assumed = table.cells.get(ASSUMED_PATIENT, pd.Series("", patients.index))
        table.flag(
            assumed[assumed.ne("") & assumed.eq(table.cells.get("patient"))],
            "patient {} is only a picture's file name, so one person's pictures could be both trained and tested on. "
            "Correct the patient column. If nobody has two pictures, add --set data.one_image_per_patient=true",
        )
    patients = with_copies_joined(table, patients, files)
    # Named after its image, a row's own patient does not depend on the order of the rows.
    return patients.where(patients != "", prefix + files)


def _refuse_inferred(table: InputTable, task: Task, patients: pd.Series, prefix: str, settings: DataSettings) -> None:
    """An epsilon bounds what one patient changes. If ids or labels rested on other rows, one could move many others."""
    labels = map_texts(table.cells["label"], category_key)
    if "1" in task.subclasses and set(labels[labels.str.match(r"\d")]) == {"1"}:
        table.refuse(
            table.cells["label"][labels == "1"],
            "under privacy.epsilon, label {} needs another numbered label to show its scheme. Write it in words.",
        )
    typed = map_texts(table.cells.get("patient", pd.Series("", patients.index)), identifier)
    own = typed.mask(
        typed.eq("") & settings.one_image_per_patient, prefix + table.cells["image"].str.replace("\\", "/")
    )
    table.refuse(
        typed[own != patients],
        "under privacy.epsilon every row must name its patient, always in the same spelling, but here is {}. Correct "
        "the patient column. If nobody has two images, add --set data.one_image_per_patient=true",
    )


def _with_dicom_ids(table: InputTable, patients: pd.Series, paths: pd.Series) -> pd.Series:
    if patients.ne("").all():
        return patients
    from fedmolar.data.images.dicom import dicom_patient_id  # Slow to import, and most manifests name every patient.

    found = with_dicom_ids(patients, map_texts(paths, lambda path: dicom_patient_id(Path(path))))
    if taken := found.ne(patients).sum():
        table.notes.append(f"For {taken:,} of the images, the patient is taken from DICOM's Patient ID.")
    return found
