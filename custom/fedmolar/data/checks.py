"""The problems that a study's cases and splits show, without any image being read."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pandas as pd

from fedmolar.data.cases import Manifest
from fedmolar.data.splits import TEST, TRAIN, VALIDATION
from fedmolar.data.tables.cells import is_missing, loose_name, map_texts
from fedmolar.data.tables.labels import UNKNOWN
from fedmolar.data.tables.table import DataWarning
from fedmolar.errors import suggest
from fedmolar_analysis.roles import POOLED

_LEAST_TO_TRAIN = 2  # BatchNorm cannot take a batch of one.
_LEAST_TO_EVALUATE = 2  # Of each class; an AUC has no variance with fewer.
_CROWD, _CROWD_RATIO = 10, 3  # An id stands out with this many cases, and this many times as many as any other.


def count_cases(cases: pd.DataFrame, classes: Sequence[str] = ("negative", "positive")) -> pd.DataFrame:
    """Return, by site, how many `patients` and `images` these `cases` have, and how many of each of the `classes`."""
    sites = cases.groupby("site", sort=False)
    labels = [cases["label"].eq(label).groupby(cases["site"], sort=False).sum() for label in range(len(classes))]
    return pd.concat([sites["patient"].nunique(), sites.size(), *labels], axis=1, keys=["patients", "images", *classes])


def check_sites(manifest: Manifest) -> None:
    """Add to `manifest` the sites whose names cannot be told apart, or mean something else."""
    sites = manifest.cases["site"]
    manifest.refuse(sites.index[sites.str.lower() == POOLED], f"the site name {POOLED!r} is reserved. Rename the site.")
    names = sites[sites != ""].drop_duplicates()
    alike = names[names.map(loose_name).duplicated(keep=False)]
    manifest.refuse(alike.index, f"the sites {' and '.join(map(repr, alike))} hardly differ. Spell each one way.")
    nameless = sites.index[sites.isin([name for name in names if is_missing(name) and len(names) > 1])]
    manifest.warn(
        nameless,
        "cases whose site looks like a missing value",
        "the site looks like a missing value, but counts as a name. If it is not known, remove the rows.",
    )


def check_patients(manifest: Manifest, ids_by_site: bool) -> None:
    """Add to `manifest` the patients in two splits, and those at two sites unless each has its own `ids_by_site`."""
    cases = manifest.cases[manifest.cases[["image", "site"]].ne("").all(axis=1)]
    given = cases[cases["split"] != ""]
    parted = given[given.groupby(["site", "patient"])["split"].transform("nunique") > 1]
    for (_, patient), rows in parted.groupby(["site", "patient"], sort=False):
        manifest.refuse(
            rows.index, f"patient {patient} is in {' and '.join(rows['split'].unique())}. Choose one split."
        )
    person = map_texts(cases["patient"], loose_name)
    # Within one manifest, an id's spellings are joined already.
    spelt = cases.assign(file=pd.Series([path for path, _ in manifest.origins])).groupby(["site", person])
    manifest.refuse(
        cases.index[spelt[["patient", "file"]].transform("nunique").gt(1).all(axis=1)],
        "these manifests spell a patient's id in two ways, so one person could be both trained and tested on. "
        "Spell each id one way.",
    )
    if not ids_by_site and (shared := cases[cases.groupby(person)["site"].transform("nunique") > 1]).size:
        first = shared[person[shared.index] == person[shared.index[0]]]
        manifest.refuse(
            shared.index,
            f"patient {first['patient'].iloc[0]} is at two sites ({' and '.join(first['site'].unique())}), so could be "
            "trained on at one and tested at another. Keep each patient at one site. If each site numbers its own "
            "patients, add --set data.ids_by_site=true",
        )
    sizes = cases["patient"].value_counts()
    if len(sizes) > 1 and sizes.iloc[0] >= max(_CROWD, _CROWD_RATIO * sizes.iloc[1] + 1):
        manifest.warn(
            cases.index[cases["patient"] == sizes.index[0]],
            "cases of a patient with very many",
            f"patient {sizes.index[0]!r} has far more cases than any other. Is that a code for no id?",
        )


def check_columns(manifest: Manifest, subgroups: Sequence[str]) -> None:
    """Add to `manifest` the `subgroups` that are no columns, and mixtures of images that were made differently."""
    cases = manifest.cases
    for name in subgroups:
        if name not in cases:
            advice = suggest(f"manifest_{name}" if f"manifest_{name}" in cases else name, cases.columns)
            manifest.errors.append(f"analysis.subgroups names {name}, which is no column of the manifest. {advice}")
    if "crop_recipe" in cases:
        manifest.warn(
            cases.index[cases["crop_recipe"] != cases["crop_recipe"].mode()[0]],
            "images of another crop recipe",
            "crop_recipe differs from that of the other rows.",
        )
    if not manifest.is_phantom.all():
        manifest.warn(
            cases.index[manifest.is_phantom],
            "phantoms among real images",
            "source is phantom, but the other rows are patients'.",
        )


def check_sizes(
    manifest: Manifest, test_only: Collection[str], holds_out: bool, batch_size: int, validates: bool = True
) -> None:
    """Add to `manifest` the sites that are too small.

    Args:
        manifest: With its splits.
        test_only: The sites that do not train.
        holds_out: Whether there are validation and test data.
        batch_size: Images a step.
        validates: False where the test data are all that is held out.
    """
    cases = manifest.cases[(manifest.cases["site"] != "") & (manifest.cases["label"] != UNKNOWN)]
    for site, rows in cases.groupby("site", sort=False):
        splits = {fold: split[rows.index] for fold, split in manifest.splits.items()}
        trains = site not in test_only and rows["split"].ne(TEST).any()
        size = min(split.eq(TRAIN).sum() for split in splits.values())
        if trains and size < _LEAST_TO_TRAIN:
            manifest.errors.append(
                f"Site {site} has {size} training case{'' if size == 1 else 's'} and needs {_LEAST_TO_TRAIN}. "
                "Join it to another site, or name it in federation.test_only."
            )
        elif trains and size < batch_size:
            text = f"Site {site} has {size} training cases, less than a batch of {batch_size}."
            manifest.warnings.append(DataWarning("sites with less than a batch to train on", 1, text))
        fewest, part, name = min(
            (rows["label"][split == part].eq(label).sum(), part, name)
            for split in splits.values()
            for part in ((VALIDATION, TEST) if trains and validates else (TEST,))
            for label, name in enumerate(manifest.task.classes)
        )
        if rows["label"].nunique() == 1:
            only = manifest.task.classes[rows["label"].iloc[0]]
            text = f"Site {site} has only one class, {only}, so it has no AUC of its own."
            manifest.warnings.append(DataWarning("sites with only one class", 1, text))
        elif holds_out and fewest < _LEAST_TO_EVALUATE:
            what, name = ("", name) if manifest.task.binary else ("every class ", f"class {name}")
            text = (
                f"Site {site} is too small to evaluate {what}on its own: its {part} data holds {fewest} {name} "
                f"case{'' if fewest == 1 else 's'}. Its cases still count in pooled results."
            )
            manifest.warnings.append(DataWarning("sites too small to evaluate on their own", 1, text))
