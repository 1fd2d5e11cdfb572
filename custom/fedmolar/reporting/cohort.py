"""What a run knows of its cases besides their scores: their characteristics, and who labelled them.

Both are counted from the manifest's columns while the run has them, and only the counts are kept, in cohort.json.
"""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from fedmolar.data.reference_standard import read_standard
from fedmolar.data.tables.cells import is_missing, map_texts, says_unknown
from fedmolar.data.tables.labels import is_label, read_labels
from fedmolar.data.tables.roles import column_key, has_role, names_a_rater
from fedmolar.data.tables.table import InputTable
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar_analysis.files import write_text
from fedmolar_analysis.results.records import ReferenceStandard
from fedmolar_analysis.sections.cohort import Cohort, count_cohort
from fedmolar_analysis.sections.reference_standard import agreement_of_raters
from fedmolar_analysis.task import Task

_FILE = "cohort.json"
# Columns that say nothing of a patient.
_BOOKKEEPING = re.compile(
    r"(manifest_)*(case|image|patient|label|split|fold|subclass|model|variant|seed|logit|score)"
    r"|site|roi_.*|image_(wide|roots)|crop_recipe(_wide)?|locator_confidence|review|"
    r"radiograph|labelled_by|decided_by|reread|doubt|likeliest"
)


class _Counts(Cohort):
    raters: ReferenceStandard = ReferenceStandard()


def keep_cohort(run: RunFolder, info: RunInfo, split: pd.DataFrame) -> None:
    """Keep the counts of a `split` table that has all the manifest's columns in the `run` that `info` describes."""
    if counts := _count(split, info):
        write_text(run.path / _FILE, counts.model_dump_json(indent=2))


def cohort_and_standards(run: RunData) -> tuple[Cohort | None, list[ReferenceStandard]]:
    """Return a `run`'s cohort, or None if the manifests stayed at their sites, and the records on its labels."""
    if (kept := run.folder.path / _FILE).exists():
        counts: _Counts | None = _Counts.model_validate_json(kept.read_bytes())
    else:
        counts = None if run.split is None else _count(run.split, run.info)
    # A record in the run folder itself is the authors' last word, and the way for real sites, which send none.
    standards = [own] if (own := read_standard(run.folder.path)) else list(run.info.reference_standards)
    if run.info.phantoms and not standards:
        standards.append(ReferenceStandard(description="A phantom's label is that of the code that drew it."))
    return counts, [*standards, *([counts.raters] if counts and counts.raters.agreements else [])]


def _count(split: pd.DataFrame, info: RunInfo) -> _Counts | None:
    cases = split[split["fold"] == split["fold"].min()]
    chosen = [name for name in cases if column_key(name) in map(column_key, info.settings.analysis.subgroups)]
    titles = [name for name in cases if name in chosen or _describes(name)]
    if not titles and not cases["image"].any():
        return None
    # "None" or "unknown" may be a category's name, so only what programs write counts as missing.
    described = cases[titles].astype(str).apply(map_texts, args=(lambda text: "" if is_missing(text) else text,))
    grouped = cases.drop(columns=["split"] if split["fold"].nunique() > 1 else [])
    cohort = count_cohort(grouped, described, info.task.classes, chosen)
    return _Counts(**dict(cohort), raters=agreement_of_raters(_raters_labels(cases, info.task)))


def _describes(title: str) -> bool:
    about_people = names_a_rater(title) or has_role(title, "patient") or has_role(title, "counter")
    return not (about_people or _BOOKKEEPING.fullmatch(title))


def _raters_labels(cases: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The columns that hold one rater's labels each, as 0 and 1, with -1 for no reading."""
    readings = (
        map_texts(cases[name], lambda text: "" if says_unknown(text) and not is_label(text, task) else text)
        for name in filter(names_a_rater, cases)
    )
    columns = [own for own in readings if own.any() and all(is_label(text, task) for text in set(own) - {""})]
    if not columns:
        return pd.DataFrame()
    # Read together, since "1" means opposite things in two schemes and one rater's column may not show which.
    stacked = pd.concat(columns, ignore_index=True).to_frame("label")
    table = InputTable(Path("split.csv"), stacked, {})
    labels = read_labels(table, task)["label"]
    return pd.DataFrame() if table.errors else pd.DataFrame(labels.to_numpy().reshape(len(columns), -1).T)
