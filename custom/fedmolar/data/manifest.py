"""Manifests as one table of cases. No image is opened here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from fedmolar.data.limits import MAX_MANIFEST_ROWS
from fedmolar.data.simulated_sites import deal_sites
from fedmolar.data.tables.labels import read_labels
from fedmolar.data.tables.reading import InputTable, column_key, identifier, name_rows, read_table
from fedmolar.errors import InputError
from fedmolar.settings.schema import Settings
from fedmolar.settings.section import MAX_SITES
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.roles import POOLED

COLUMNS = ("image", "label", "site", "patient", "split", "subclass")
# Columns of the run folder's tables. A user's column of such a name is kept as manifest_NAME.
_RESERVED = ("case", "fold", "model", "variant", "seed", "logit", "score", "subclass")
SPLIT_SPELLINGS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_LISTED_PROBLEMS = 200


@dataclass
class Manifest:
    cases: pd.DataFrame  # COLUMNS, then the user's other columns as text; indexed from 0 in file order.
    classes: tuple[str, str]
    notes: list[str] = field(default_factory=list)
    origins: list[tuple[Path, int]] = field(default_factory=list)  # Each case's file and row.

    @property
    def crop_recipe(self) -> str | None:
        """How `fedmolar crop` cut the images, if every row says the same."""
        recipes = set(self.cases.get("crop_recipe", ()))
        return (recipes.pop() or None) if len(recipes) == 1 else None

    @property
    def phantoms(self) -> bool:
        return "source" in self.cases and bool(self.cases["source"].str.lower().eq("phantom").any())

    def where(self, cases: Iterable[int]) -> str:
        """The start of a message about some cases, such as `a.csv, rows 3, 8 and b.csv, row 2`."""
        rows: dict[Path, list[int]] = {}
        for path, row in (self.origins[case] for case in sorted(cases)):
            rows.setdefault(path, []).append(row)
        return " and ".join(f"{path}, {name_rows(numbers)}" for path, numbers in rows.items())


@dataclass
class Checked:
    """A manifest and what is wrong with it. While there are errors, a label may be -1 and there may be no cases."""

    manifest: Manifest
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)  # By image path: the SHA-256 of the bytes that were checked.

    def raise_errors(self) -> None:
        if len(self.errors) == 1:
            raise InputError(self.errors[0])
        if self.errors:
            lines = [f"- {error}" for error in self.errors[:_LISTED_PROBLEMS]]
            more = ["`fedmolar check` lists the rest."] * (len(self.errors) > _LISTED_PROBLEMS)
            raise InputError("\n".join([f"The data has {len(self.errors):,} problems:", *lines, *more]))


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
            table = read_table(path, ("image", "label"), MAX_MANIFEST_ROWS)
            parts.append(_read_cases(table, site, settings, checked, several=len(paths) > 1))
            manifest.origins += [(path, row) for row in table.cells.index]
        except InputError as error:
            checked.errors.append(str(error))
    if parts:
        # A subgroup is looked up as the settings spell it.
        spelling = {column_key(name): name for name in settings.analysis.subgroups if column_key(name) not in COLUMNS}
        manifest.cases = pd.concat(parts, ignore_index=True).fillna("").rename(columns=spelling)
        _deal(checked, settings)
        _check_sites(checked)
        _check_patients(checked)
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
    checked.manifest.notes += [labels.reading] if labels.reading else []
    folder = str(table.path.parent.resolve())
    cases = pd.DataFrame({"image": cells["image"].map(lambda text: _absolute(text, folder)), "label": labels.values})
    cases["site"] = cells["site"].map(identifier) if "site" in cells else default_site
    # Named after its image, a row's own patient does not depend on the order of the rows.
    own_patient = (f"{default_site}/" if several else "") + cells["image"].str.replace("\\", "/")
    cases["patient"] = _patients(table, own_patient, checked)
    cases["split"] = _splits(table, checked) if "split" in cells else ""
    cases["subclass"] = labels.subclasses
    return cases.join(_other_columns(table, checked, subclass_read=labels.subclasses.ne("").any()))


def _absolute(text: str, folder: str) -> str:
    if not text:
        return ""
    path = Path(folder, os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 (Path's raises for "~x.png")
    return str(path.parent.resolve() / path.name if ".." in path.parts else path)


def _patients(table: InputTable, own_patient: pd.Series, checked: Checked) -> pd.Series:
    risk = "so each counts as a patient of its own, and one person's images may fall in both training and test data"
    if "patient" not in table.cells:
        near = [title for name, title in table.titles.items() if "patient" in name or "subject" in name]
        advice = f"If {near[0]!r} is that column, name it patient." if near else "Add one if anybody has two images."
        checked.warnings.append(f"{table.path}: no patient column tells whose the images are, {risk}. {advice}")
        return own_patient
    patients = table.cells["patient"].map(identifier)
    if (empty := patients.index[patients == ""]).size:
        checked.warnings.append(f"{table.where(empty)}: patient is empty, {risk}.")
    return patients.where(patients != "", own_patient)


def _splits(table: InputTable, checked: Checked) -> pd.Series:
    typed = table.cells["split"]
    splits = typed.str.lower().map(SPLIT_SPELLINGS)
    if (bad := typed[splits.isna()]).size:
        checked.errors.append(
            f"{table.where(bad.index)}: unknown split {bad.iloc[0]!r}. Use train, validation, test or nothing."
        )
    return splits.fillna("")


def _other_columns(table: InputTable, checked: Checked, subclass_read: bool) -> pd.DataFrame:
    others = table.cells.drop(columns=list(COLUMNS if subclass_read else COLUMNS[:-1]), errors="ignore")
    for name in _RESERVED:
        if name in others and (name != "subclass" or others[name].ne("").any()):
            kept = _free_name(name, others)
            others = others.rename(columns={name: kept})
            checked.manifest.notes.append(f"{table.path.name}: column {name} is kept as {kept}.")
    return others.drop(columns="subclass", errors="ignore")


def _free_name(name: str, table: pd.DataFrame) -> str:
    return _free_name(f"manifest_{name}", table) if name in table else name


def _deal(checked: Checked, settings: Settings) -> None:
    data, cases = settings.data, checked.manifest.cases
    if data.sites is None:
        if data.skew != "none":
            checked.errors.append(f"data.skew={data.skew} shapes simulated sites. Set data.sites too.")
        return
    try:
        dealt = deal_sites(cases, data.sites, data, settings.split.seed)
    except InputError as error:
        checked.errors.append(str(error))
        return
    how = "evenly" if data.skew == "none" else f"with Dirichlet {data.skew} skew (alpha {data.alpha:g})"
    note = f"The {data.sites} sites are simulated: patients were dealt at random, {how}."
    if cases["site"].nunique() > 1:
        kept = _free_name("site", cases)
        cases[kept] = cases["site"]
        note += f" The manifest's own sites are kept as {kept}."
    cases["site"] = dealt
    checked.manifest.notes.append(note)


def _check_sites(checked: Checked) -> None:
    sites = checked.manifest.cases["site"]
    if (pooled := sites.index[sites.str.lower() == POOLED]).size:
        where = checked.manifest.where(pooled)
        checked.errors.append(f"{where}: the site name {POOLED!r} is reserved for pooled results. Rename the site.")
    if sites.nunique() > MAX_SITES:
        checked.errors.append(f"The site column names {sites.nunique():,} sites; the limit is {MAX_SITES}.")


def _check_patients(checked: Checked) -> None:
    manifest = checked.manifest
    cases = manifest.cases[manifest.cases[["image", "site"]].ne("").all(axis=1)]
    for (_, patient), rows in _groups_that_differ(cases[cases["split"] != ""], ["site", "patient"], "split"):
        splits = " and ".join(rows["split"].unique())
        checked.errors.append(f"{manifest.where(rows.index)}: patient {patient} is in {splits}. Choose one split.")
    across_files = []
    for (patient,), rows in _groups_that_differ(cases, ["patient"], "site"):
        files = [manifest.origins[case][0] for case in rows.index]
        if rows["site"].groupby(pd.Series(files, rows.index), sort=False).nunique().max() == 1:
            across_files += list(rows.index)
            continue
        sites = " and ".join(rows["site"].unique())
        checked.errors.append(
            f"{manifest.where(rows.index)}: patient {patient} is at two sites ({sites}), "
            "so could be trained on at one and tested at another. Choose one site, or give two people two ids."
        )
    if across_files:
        checked.warnings.append(
            f"{manifest.where(across_files)}: the same patient ids occur at two sites. They count as different people; "
            "if they are not, keep each at one site."
        )


def _groups_that_differ(cases: pd.DataFrame, keys: list[str], column: str) -> Iterable[tuple[tuple, pd.DataFrame]]:
    return cases[cases.groupby(keys)[column].transform("nunique") > 1].groupby(keys, sort=False)
