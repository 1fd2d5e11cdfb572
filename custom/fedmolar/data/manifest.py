"""Manifests, or folders with one subfolder a class, as one table of cases. No image is decoded here."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fedmolar.data.cases import COLUMNS, Checked, Manifest, free_name
from fedmolar.data.class_folders import read_class_folders
from fedmolar.data.image_paths import image_paths
from fedmolar.data.limits import MAX_MANIFEST_ROWS
from fedmolar.data.membership import check_patients, check_sites
from fedmolar.data.reference_standard import read_standard
from fedmolar.data.simulated_sites import simulate_sites
from fedmolar.data.tables.groups import likely_split_column, split_of, warn_about_flags, warn_about_sites
from fedmolar.data.tables.labels import read_labels
from fedmolar.data.tables.patients import patient_column, patient_hint, read_patients
from fedmolar.data.tables.reading import InputTable, column_key, identifier, map_texts, read_table
from fedmolar.errors import InputError
from fedmolar.settings.schema import Settings
from fedmolar_analysis.classes import MOLAR_CLASSES

__all__ = ["Checked", "Manifest", "parse_manifests", "read_manifest"]

_REQUIRED = ("image", "label")
# Columns of the run folder's tables. A user's column of such a name is kept as manifest_NAME.
_RESERVED = ("case", "fold", "model", "variant", "seed", "logit", "score", "subclass")


def read_manifest(paths: Sequence[Path], settings: Settings) -> Manifest:
    """The cases of one manifest, or of one a site. One InputError lists every problem in the tables."""
    checked = parse_manifests(paths, settings)
    checked.raise_errors()
    return checked.manifest


def parse_manifests(paths: Sequence[Path], settings: Settings) -> Checked:
    """As `read_manifest`, but returning the problems, so that the checks of the images can join them."""
    manifest = Manifest(pd.DataFrame(columns=list(COLUMNS)), settings.data.classes or MOLAR_CLASSES)
    checked, parts = Checked(manifest), []
    for path, site in zip(paths, _default_sites(paths), strict=True):
        try:
            if path.is_dir():
                table = read_class_folders(path, settings.data.classes)
            else:
                table = read_table(path, _REQUIRED, MAX_MANIFEST_ROWS, guessed=_REQUIRED)
            parts.append(_read_cases(table, site, settings, checked, several=len(paths) > 1))
            manifest.origins += [(path, row) for row in table.cells.index]
            manifest.notes += table.notes
            checked.warnings += table.warnings
            # Simulated sites are dealt from all the cases, so a record is then about no site in particular.
            sites = () if settings.data.sites else parts[-1]["site"].unique()
            manifest.standards += filter(None, [read_standard(path if path.is_dir() else path.parent, table, sites)])
        except InputError as error:
            checked.errors.append(str(error))
    if parts:
        # A subgroup is looked up as the settings spell it.
        spelling = {column_key(name): name for name in settings.analysis.subgroups if column_key(name) not in COLUMNS}
        manifest.cases = pd.concat(parts, ignore_index=True).fillna("").rename(columns=spelling)
        simulate_sites(checked, settings)
        check_sites(checked)
        check_patients(checked)
    return checked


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


def _read_cases(
    table: InputTable, default_site: str, settings: Settings, checked: Checked, several: bool
) -> pd.DataFrame:
    cells = table.cells
    for column in ("image", "label", "site"):
        if column in cells and (empty := cells.index[cells[column] == ""]).size:
            checked.errors.append(f"{table.where(empty)}: {column} is empty. Fill it in, or remove the row.")
    labels = read_labels(table, settings.data.classes)
    checked.errors += labels.problems
    if labels.reading:
        table.notes.append(labels.reading)
    cases = pd.DataFrame({"image": image_paths(table, checked.errors), "label": labels.values})
    cases["site"] = map_texts(cells["site"], identifier) if "site" in cells else default_site
    if settings.data.sites is None:
        warn_about_sites(table, "its cases count as one site")
    warn_about_flags(table)
    cases["patient"] = _patients(table, f"{default_site}/" if several else "")
    cases["split"] = _splits(table, checked.errors)
    cases["subclass"] = labels.subclasses
    return cases.join(_other_columns(table, subclass_read=labels.subclasses.ne("").any()))


def _patients(table: InputTable, prefix: str) -> pd.Series:
    risk = "so each counts as a patient of its own, and one person's images may fall in both training and test data"
    images = table.cells["image"].str.replace("\\", "/")
    if not patient_column(table, images):
        advice = patient_hint(table, images) or "Add one if anybody has two images."
        if table.path.is_dir():
            advice = "If anybody has two images, write a manifest with that column."
        table.warnings.append(f"{table.path}: no patient column tells whose the images are, {risk}. {advice}")
    patients = read_patients(table, images, risk)
    # Named after its image, a row's own patient does not depend on the order of the rows.
    return patients.where(patients != "", prefix + images)


def _splits(table: InputTable, errors: list[str]) -> pd.Series | str:
    if "split" not in table.cells:
        if likely := likely_split_column(table):
            table.warnings.append(
                f"{table.path}: there is no split column, so patients are split at random. "
                f"To keep to column {table.listed([likely])}, name it split."
            )
        return ""
    typed = table.cells["split"]
    splits = map_texts(typed, split_of)
    if (bad := typed[splits.isna()]).size:
        errors.append(
            f"{table.where(bad.index)}: unknown split {bad.iloc[0]!r}. Use train, validation, test or nothing."
        )
    return splits.fillna("")


def _other_columns(table: InputTable, subclass_read: bool) -> pd.DataFrame:
    others = table.cells.drop(columns=list(COLUMNS if subclass_read else COLUMNS[:-1]), errors="ignore")
    for name in _RESERVED:
        if name in others and (name != "subclass" or others[name].ne("").any()):
            kept = free_name(name, others)
            others = others.rename(columns={name: kept})
            table.notes.append(f"{table.path.name}: column {name} is kept as {kept}.")
    return others.drop(columns="subclass", errors="ignore")
