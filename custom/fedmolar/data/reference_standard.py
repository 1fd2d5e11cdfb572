"""`reference_standard.json`, which says how the labels beside it were made. `fedmolar label` writes one."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fedmolar.data.tables.table import InputTable
from fedmolar.errors import InputError
from fedmolar_analysis.results.records import Agreement, Measure, ReferenceStandard

STANDARD_FILE = "reference_standard.json"


def read_standard(folder: Path, table: InputTable | None = None, sites: Iterable[str] = ()) -> ReferenceStandard | None:
    """Return the record in `folder` as that of these `sites`, if there is one and it is about `table`.

    One written by hand needs only `description`. Raters are numbered, and never named.
    """
    if not (path := folder / STANDARD_FILE).is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        edited = table is not None and record.get("sha256", table.sha256) != table.sha256
        # Only a merge writes `decided_by`, so a table without it is another one in the same folder.
        if record.get("task") == "boxes" or (table is not None and edited and "decided_by" not in table.cells):
            return None
        return ReferenceStandard(
            description=record["description"],
            sites=tuple(sites),
            edited=edited,
            read=record.get("cases"),
            left_out=record.get("left_out", {}),
            agreements=tuple(_agreements(record)),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f'{path} cannot be read. It must be as `fedmolar label` wrote it, or hold {{"description": "..."}}.'
        ) from error


def _agreements(record: dict[str, Any]) -> Iterator[Agreement]:
    number = {rater["name"]: place for place, rater in enumerate(record.get("raters", ()), 1)}
    between, within = record.get("between_raters", {}), record.get("within_raters", {})
    rows = {f"Raters {number[row['first']]} and {number[row['second']]}": row for row in between.get("pairs", ())}
    rows |= {f"Rater {number[row['rater']]}, twice": row for row in within.get("raters", ())}
    for readings, row in rows.items():
        kappa = Measure(value=row["kappa"], low=row["low"], high=row["high"])
        graded = len(record["scale"]) > 2 and record.get("ordered", True)
        yield Agreement(
            readings=readings,
            cases=row["cases"],
            same_label=row["agreed"],
            label_kappa=Measure(value=row["label_kappa"]) if graded else kappa,
            class_kappa=kappa if graded else Measure(),
        )
