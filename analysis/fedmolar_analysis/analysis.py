"""The whole analysis of a table of predictions: everything in the report that needs no images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fedmolar_analysis.errors import InputError, suggest
from fedmolar_analysis.evidence.predictions import Cases, read_cases, read_run
from fedmolar_analysis.evidence.protocol import TrainingEvidence
from fedmolar_analysis.folders import holding, refuse_taken
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.outline import Study, sections_of
from fedmolar_analysis.render.document import Section
from fedmolar_analysis.render.wording import Wording
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.sections.cohort import count_cohort
from fedmolar_analysis.sections.sites import subgroup_problem
from fedmolar_analysis.task import Task


def analyze(
    predictions: pd.DataFrame,
    out: Path | str,
    options: AnalysisOptions | None = None,
    *,
    federated: Sequence[str] = (),
    centralized: str | None = None,
    classes: tuple[str, str] = ("negative", "positive"),
    provenance: Sequence[str] = (),
) -> Path:
    """Write the report on a table of predictions, with its tables and figures.

    Args:
        predictions: A row for each case and model, with `case`, `model`, `label` and `logit` or `score`.
        out: A new or empty folder.
        options: The `analysis` settings.
        federated: The federated models, where their names do not show it. The first is primary.
        centralized: The centralized model, likewise.
        classes: The names of labels 0 and 1.
        provenance: Lines that the report prints as they are given.

    Returns:
        The path of report.html.
    """
    refuse_taken(Path(out))
    options, task = options or AnalysisOptions(), Task(classes)
    sections = analysis_sections(predictions, options, federated, centralized, task, provenance=provenance)
    with holding(Path(out), "analysis") as folder:
        return write_analysis(sections, folder)


def write_analysis(sections: Sequence[Section], out: Path) -> Path:
    """Write the `sections` of an analysis into the folder `out`, which the caller holds, and return the page's path."""
    return write_report(sections, out, "Classifiers compared", "From predictions alone")


def analysis_sections(
    predictions: pd.DataFrame,
    options: AnalysisOptions,
    federated: Sequence[str],
    centralized: str | None,
    task: Task,
    recorded_kinds: Mapping[str, str] | None = None,
    *,
    wording: Wording | None = None,
    cautions: Sequence[str] = (),
    provenance: Sequence[str] = (),
) -> list[Section]:
    """Return the report's sections, with the answer first. The arguments not named here are those of `analyze`.

    Args:
        task: The classes.
        recorded_kinds: Each model's kind, where the predictions are runs' own.
        wording: The words of the task's field.
        cautions: What a reader must see before the answer. The report prints them as they are given.
    """
    if centralized in federated:
        raise InputError(f"{centralized} cannot be both the centralized model and a federated one.")
    kinds = dict.fromkeys(federated, "federated") | ({centralized: "centralized"} if centralized else {})
    columns = list(dict.fromkeys(options.subgroups))
    keep = [*columns, *(["subclass"] if "subclass" in predictions else [])]
    others = {model: kind for model, kind in (recorded_kinds or {}).items() if model not in kinds}
    trainings: Sequence[TrainingEvidence] = (
        read_cases(predictions, options, kinds, keep)
        if recorded_kinds is None
        else read_run(predictions, task, options, kinds | others, keep)
    )
    models = {model for each in trainings for model in each.roles.shared}
    if unknown := [model for model in kinds if model not in models]:
        raise InputError(f"The predictions have no model {unknown[0]} to take that role. {suggest(unknown[0], models)}")
    for column in columns:
        if problem := subgroup_problem(trainings[0], column):
            raise InputError(problem)
    findings = Findings(trainings, task=task)
    shown = findings.example.variant, findings.example.seed
    seen = (each.endpoints[0] for each in trainings if (each.variant, each.seed) == shown)
    folds = [each.everything.table.assign(label=each.everything.classes) for each in seen if isinstance(each, Cases)]
    cases = pd.concat(folds, ignore_index=True)
    once = cases.drop_duplicates("_case").drop(columns=["split"] if len(folds) > 1 else [])
    study = Study(
        findings,
        cases,
        wording=wording or Wording(),
        cautions=cautions,
        cohort=count_cohort(once, once[columns].astype(str), task.classes, columns) if columns else None,
        provenance=provenance or None,
        limits=[
            "Only the predictions were seen. Whether the test cases were kept from training, and whether the margin "
            "was fixed beforehand, cannot be checked here."
        ],
    )
    return sections_of(study)
