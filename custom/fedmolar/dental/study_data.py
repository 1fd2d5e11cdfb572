"""A study's data, read and checked as its settings say. The paper's task adds what only dentistry can tell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedmolar.data.cases import Manifest
from fedmolar.data.checks import check_columns, check_patients, check_sites, check_sizes
from fedmolar.data.image_checks import check_images
from fedmolar.data.images.flaws import Flaw
from fedmolar.data.images.reading import image_hash, looks_uncropped
from fedmolar.data.manifest import read_manifests
from fedmolar.data.snapshot import Snapshot
from fedmolar.data.splits import TEST, assign_splits, simulate_sites
from fedmolar.dental.classes import OVERLAP, task_of
from fedmolar.dental.cutting import ROOTS
from fedmolar.dental.flaws import is_negative_crop
from fedmolar.errors import InputError, suggest
from fedmolar.progress import counted, say, warn
from fedmolar.settings.loading import sets_epsilon
from fedmolar.settings.schema import MAX_SITES, WIDE, Settings

_SMALL_COHORT = 130  # In a larger one, the other images tell a negative better than anatomy does.


def load_data(
    paths: Sequence[Path],
    settings: Settings,
    *,
    site: str | None = None,
    trains: bool = True,
    earlier: Snapshot | None = None,
) -> Snapshot:
    """Check a study's data, say how they were read and what the warnings are, and return them.

    Args:
        paths: One manifest or folder of classes, or one a site.
        settings: The study's.
        site: The name of the one real site that these data are. It knows nothing of the others.
        trains: False makes every case test data.
        earlier: The snapshot of the run that is resumed. If it has every fold, images are hashed and not decoded.
            The caller must compare the two `data_hash`.

    Raises:
        InputError: With every problem that was found.
    """
    if earlier and set(settings.split.chosen_folds) <= set(earlier.splits):
        now = read_data(paths, settings, site=site, trains=trains)
        return replace(earlier, cases=now.cases, hashes=now.hashes, splits=now.splits)
    manifest = check_data(paths, settings, site=site, trains=trains)
    manifest.raise_errors()
    if settings.view.name not in (WIDE, manifest.view):
        say(f"The data have no column image_{settings.view.name}, so the study takes `image`.")
    for note in manifest.notes:
        say(note)
    for warning in manifest.warnings:
        warn(warning.text)
    return Snapshot.of(manifest)


def read_data(paths: Sequence[Path], settings: Settings, *, site: str | None = None, trains: bool = True) -> Snapshot:
    """Return what `load_data` would with these arguments, less all that needs pixels: files are only hashed."""
    manifest = _checked_tables(paths, settings, site, trains)
    manifest.raise_errors()
    images = counted("Hashing images", manifest.cases["image"].unique())
    manifest.hashes = {image: image_hash(Path(image)) for image in images}
    return Snapshot.of(manifest)


def check_data(paths: Sequence[Path], settings: Settings, *, site: str | None = None, trains: bool = True) -> Manifest:
    """Make the checks of `load_data` with these arguments, and return the cases with their problems."""
    manifest = _checked_tables(paths, settings, site, trains)
    if manifest.splits:
        cases = manifest.cases
        by_anatomy = len(cases) < _SMALL_COHORT and not {"paper", ROOTS} & set(cases.get("crop_recipe", ()))
        screen = partial(_screen_crop, by_anatomy=by_anatomy) if manifest.task == OVERLAP else None
        check_images(manifest, settings.image, screen)
    return manifest


def _checked_tables(paths: Sequence[Path], settings: Settings, site: str | None, trains: bool) -> Manifest:
    """The cases and, unless the tables are past use, their splits."""
    task = task_of(settings.data.classes)
    subgroups, view = settings.analysis.subgroups, settings.view.name
    manifest = read_manifests(paths, task, settings.data, subgroups, view, literal_patients=sets_epsilon(settings))
    cases = manifest.cases
    if cases.empty:
        return manifest
    if site is None:
        simulate_sites(manifest, settings.data, settings.split.seed)
    elif (named := cases["site"].nunique()) > 1:
        raise InputError(f"The site's manifest holds {named} sites. Keep only the rows of {site}.")
    else:
        cases["site"] = site
    sites = set(cases["site"])
    if len(sites) > MAX_SITES:
        manifest.errors.append(f"The site column names {len(sites):,} sites; the limit is {MAX_SITES}.")
        return manifest
    test_only = set(settings.federation.test_only) if trains else sites
    if site is None:
        manifest.errors += [
            f"federation.test_only names {name}, which is no site. {suggest(name, sites)}"
            for name in sorted(test_only - sites)
        ]
        if trains and (cases["site"].isin(test_only) | cases["split"].eq(TEST)).all():
            manifest.errors.append("Every site is for testing only, so nothing can train.")
    check_sites(manifest)
    check_patients(manifest, settings.data.ids_by_site)
    check_columns(manifest, () if site else settings.analysis.subgroups)
    split, how = settings.split, (sets_epsilon(settings), settings.privacy.bounded)
    manifest.splits = {fold: assign_splits(cases, split, fold, test_only, *how) for fold in split.chosen_folds}
    check_sizes(manifest, test_only, split.holds_out, settings.train.batch_size, not settings.privacy.bounded)
    return manifest


def _screen_crop(pixels: np.ndarray, by_anatomy: bool) -> Flaw | tuple[str, str] | None:
    if looks_uncropped(pixels):
        return (
            "images that look like whole radiographs",
            "the image looks like a whole radiograph. `fedmolar crop` cuts the molars out",
        )
    return Flaw.NEGATIVE if by_anatomy and is_negative_crop(pixels) else None
