"""Every problem with a study's data at once, before anything trains."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from fedmolar.data.image_checks import check_images
from fedmolar.data.image_paths import wrong_folder
from fedmolar.data.manifest import Checked, parse_manifests
from fedmolar.data.splits import TEST, TRAIN, VALIDATION
from fedmolar.data.tables.groups import alike_names
from fedmolar.data.tables.labels import UNKNOWN
from fedmolar.errors import suggest
from fedmolar.progress import say
from fedmolar.settings.schema import Settings
from fedmolar.settings.section import MAX_SITES

__all__ = ["Checked", "check_manifest", "count_cases"]

_LEAST_TO_TRAIN = 2  # BatchNorm cannot take a batch of one.
_LEAST_TO_EVALUATE = 2  # Of each class; an AUC has no variance with fewer.


def check_manifest(paths: Sequence[Path], settings: Settings, trains: bool = True) -> Checked:
    """Read the manifests and every image. Errors must stop a run; warnings belong in its report."""
    checked = parse_manifests(paths, settings)
    cases = checked.manifest.cases
    if not cases.empty and cases["site"].nunique() <= MAX_SITES:
        _check_named_in_settings(checked, settings)
        if not trains:
            settings = all_for_testing(settings, cases["site"].unique())
        elif (cases["site"].isin(settings.federation.test_only) | cases["split"].eq(TEST)).all():
            checked.errors.append("Every site is for testing only, so nothing can train.")
        check_cases(checked, settings)
    return checked


def all_for_testing(settings: Settings, sites: Iterable[str]) -> Settings:
    federation = settings.federation.model_copy(update={"test_only": tuple(sites)})
    return settings.model_copy(update={"federation": federation})


def check_cases(checked: Checked, settings: Settings) -> None:
    """The checks that also hold for one site of a federation, which cannot see the others."""
    _check_spellings(checked)
    if checked.manifest.cases["label"].ne(UNKNOWN).any():
        _check_sizes(checked, settings)
    if problem := wrong_folder(checked.manifest):
        checked.errors.append(problem)
    else:
        check_images(checked, settings.image)


def usable_manifest(
    paths: Sequence[Path], settings: Settings, say: Callable[[str], None] = say, trains: bool = True
) -> Checked:
    """Raise the errors, and `say` how the manifest was read and what the warnings are."""
    checked = check_manifest(paths, settings, trains)
    checked.raise_errors()
    for text in [*checked.manifest.notes, *(f"Warning: {warning}" for warning in checked.warnings)]:
        say(text)
    return checked


def count_cases(cases: pd.DataFrame) -> pd.DataFrame:
    """Patients, images and labels (`negative`, `positive`) by site."""
    flagged = cases.assign(negative=cases["label"] == 0, positive=cases["label"] == 1)
    return flagged.groupby("site", sort=False).agg(
        patients=("patient", "nunique"),
        images=("image", "size"),
        negative=("negative", "sum"),
        positive=("positive", "sum"),
    )


def _check_named_in_settings(checked: Checked, settings: Settings) -> None:
    cases = checked.manifest.cases
    for name in settings.analysis.subgroups:
        if name not in cases:
            advice = suggest(f"manifest_{name}" if f"manifest_{name}" in cases else name, cases.columns)
            checked.errors.append(f"analysis.subgroups names {name}, which is no column of the manifest. {advice}")
    sites = set(cases["site"])
    for name in settings.federation.test_only:
        if name not in sites:
            checked.errors.append(f"federation.test_only names {name}, which is no site. {suggest(name, sites)}")


def _check_spellings(checked: Checked) -> None:
    cases = checked.manifest.cases
    checked.warnings += alike_names(cases, ("site", "patient"), checked.manifest.where)
    if "crop_recipe" in cases and cases["crop_recipe"].nunique() > 1:
        checked.warnings.append("The crop_recipe column differs between rows, so the images may not be cut alike.")


def _check_sizes(checked: Checked, settings: Settings) -> None:
    cases = checked.manifest.cases[checked.manifest.cases["site"] != ""]
    splits = checked.splits(settings)
    for site, rows in cases.groupby("site", sort=False):
        labels = {fold: rows["label"].groupby(split[rows.index]).agg(list) for fold, split in splits.items()}
        tests_only = site in settings.federation.test_only or rows["split"].eq(TEST).all()
        if not tests_only:
            _check_training(checked, str(site), min(len(fold.get(TRAIN, [])) for fold in labels.values()), settings)
        if len(present := set(rows["label"]) - {UNKNOWN}) == 1:
            only = checked.manifest.classes[present.pop()]
            checked.warnings.append(f"Site {site} has only one class, {only}, so it has no AUC of its own.")
        elif settings.split.holds_out:
            _check_evaluation(checked, str(site), labels, (TEST,) if tests_only else (VALIDATION, TEST))


def _check_training(checked: Checked, site: str, size: int, settings: Settings) -> None:
    if size < _LEAST_TO_TRAIN:
        checked.errors.append(
            f"Site {site} has {size} training case{'' if size == 1 else 's'} and needs {_LEAST_TO_TRAIN}. "
            "Join it to another site, or name it in federation.test_only."
        )
    elif size < settings.train.batch_size:
        checked.warnings.append(
            f"Site {site} has {size} training cases, less than a batch of {settings.train.batch_size}."
        )


def _check_evaluation(checked: Checked, site: str, labels: dict[int, pd.Series], parts: tuple[str, ...]) -> None:
    fewest, fold, part, label = min(
        (by_part.get(part, []).count(label), fold, part, label)
        for fold, by_part in labels.items()
        for part in parts
        for label in (0, 1)
    )
    if fewest < _LEAST_TO_EVALUATE:
        where = f"its {part} data" + (f" in fold {fold}" if len(labels) > 1 else "")
        checked.warnings.append(
            f"Site {site} is too small to evaluate on its own: {where} holds {fewest} "
            f"{checked.manifest.classes[label]} case{'' if fewest == 1 else 's'}. "
            "Its cases still count in pooled results."
        )
