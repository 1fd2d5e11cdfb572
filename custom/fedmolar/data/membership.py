"""Checks that each patient belongs to one site and one split, and that the sites can be told apart."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from fedmolar.data.cases import Checked
from fedmolar.settings.section import MAX_SITES
from fedmolar_analysis.roles import POOLED


def check_sites(checked: Checked) -> None:
    sites = checked.manifest.cases["site"]
    if (pooled := sites.index[sites.str.lower() == POOLED]).size:
        where = checked.manifest.where(pooled)
        checked.errors.append(f"{where}: the site name {POOLED!r} is reserved for pooled results. Rename the site.")
    if sites.nunique() > MAX_SITES:
        checked.errors.append(f"The site column names {sites.nunique():,} sites; the limit is {MAX_SITES}.")


def check_patients(checked: Checked) -> None:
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
