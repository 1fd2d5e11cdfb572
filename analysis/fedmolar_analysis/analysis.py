"""The whole analysis of a table of predictions: everything in the report that needs no images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.errors import InputError, suggest
from fedmolar_analysis.experiments import sections as experiments
from fedmolar_analysis.files import claim_folder
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.predictions import to_replicates
from fedmolar_analysis.render.document import Block, Bullets, Paragraph, Section
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.replicates import KEY, Replicate
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import subgroup_problem
from fedmolar_analysis.roles import home_of
from fedmolar_analysis.sections.answer import answer_blocks
from fedmolar_analysis.sections.data_flow import data_blocks
from fedmolar_analysis.sections.decisions import calibration_section, decision_section, thresholds_section
from fedmolar_analysis.sections.pooled import pooled_section, tests_section
from fedmolar_analysis.sections.sites import sites_section, subgroups_section
from fedmolar_analysis.sections.statement import statistical_limits, statistical_methods

_DETAILS = (
    *(pooled_section, tests_section, sites_section, subgroups_section),
    *(thresholds_section, calibration_section, decision_section),
)


def analyze(
    predictions: pd.DataFrame,
    out: Path | str,
    options: AnalysisOptions | None = None,
    *,
    federated: Sequence[str] = (),
    centralized: str | None = None,
    classes: tuple[str, str] = MOLAR_CLASSES,
    provenance: Sequence[str] = (),
) -> Path:
    """Write tables/, figures/ and report.html into a new or empty folder, and return the report's path.

    `federated` and `centralized` name those models where their names do not show it; the first federated one is
    primary. `provenance` is printed in the report as given.
    """
    sections = analysis_sections(predictions, options or AnalysisOptions(), federated, centralized, classes)
    claim_folder(Path(out))
    return write_analysis(sections, Path(out), provenance)


def write_analysis(sections: Sequence[Section], out: Path, provenance: Sequence[str]) -> Path:
    source = Section("Provenance", [Bullets(provenance)] if provenance else [])
    subtitle = "From predictions alone · No pictures of patients"
    return write_report([*sections[:-1], source, sections[-1]], out, "Classifiers compared", subtitle)


def analysis_sections(
    predictions: pd.DataFrame,
    options: AnalysisOptions,
    federated: Sequence[str],
    centralized: str | None,
    classes: tuple[str, str],
) -> list[Section]:
    """From the answer, which is first, to the limits, which are last."""
    if centralized in federated:
        raise InputError(f"{centralized} cannot be both the centralized model and a federated one.")
    kinds = dict.fromkeys(federated, "federated") | ({centralized: "centralized"} if centralized else {})
    findings = Findings(_checked_replicates(predictions, options, kinds), options, classes)
    rows = [{"model": model, "kind": kind} for model, kind in kinds.items()]
    models = pd.DataFrame(rows, columns=["model", "kind", *KEY, "megabytes", "seconds"])
    answer, results = answer_and_results(findings, predictions, models, {})
    limits = [
        *statistical_limits(findings),
        "Only the predictions were seen. Whether the test cases were kept from training, and whether the margin was "
        "fixed beforehand, cannot be checked here.",
    ]
    return [
        Section("Answer", answer),
        Section("Data", [*data_blocks(findings.shown.cases, classes), Paragraph("No row was excluded.")]),
        *results,
        Section("Methods", [Paragraph(statistical_methods(findings))]),
        Section("Limits", [Bullets(limits)]),
    ]


def _checked_replicates(predictions: pd.DataFrame, options: AnalysisOptions, kinds: dict[str, str]) -> list[Replicate]:
    keep = [*options.subgroups, *(["subclass"] if "subclass" in predictions else [])]
    replicates = to_replicates(predictions, kinds, keep)
    models = {model for replicate in replicates for model in replicate.roles.models if home_of(model) is None}
    if unknown := [model for model in kinds if model not in models]:
        raise InputError(f"The predictions have no model {unknown[0]} to take that role. {suggest(unknown[0], models)}")
    for column in options.subgroups:
        if problem := subgroup_problem(replicates[0], column):
            raise InputError(problem)
    return replicates


def answer_and_results(
    findings: Findings, predictions: pd.DataFrame, models: pd.DataFrame | None, filters: Mapping[str, str]
) -> tuple[list[Block], list[Section]]:
    """With several replicates, the answer rests on them all, and the details that follow on the first."""
    details = [section(findings) for section in _DETAILS]
    if len(findings.replicates) == 1 and len(findings.shown.roles.federated) < 2:
        return answer_blocks(findings), details
    overall = experiments.results(predictions, models, filters, findings.options)
    if len(findings.replicates) == 1:
        return answer_blocks(findings), [*overall, *details]
    scope = (
        f"From here on, figures and tables show only {findings.shown.name}: the first of {len(findings.replicates)}, "
        "not the best. metrics.csv and comparisons.csv have all of them, each analysed apart."
    )
    first = Section(
        "One training in detail", [Paragraph(scope, kind="warning"), *answer_blocks(findings, "first-training")]
    )
    return experiments.answer(predictions, models, findings.options), [*overall, first, *details]
