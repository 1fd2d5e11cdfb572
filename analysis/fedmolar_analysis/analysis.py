"""The whole analysis of a table of predictions: everything in the report that needs no images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.errors import InputError, suggest
from fedmolar_analysis.evidence.cases import Cases
from fedmolar_analysis.evidence.predictions import read_cases
from fedmolar_analysis.files import claim_folder
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.render.document import Bullets, Paragraph, Section
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.sections.answer import answer_blocks
from fedmolar_analysis.sections.checklist import with_back_matter
from fedmolar_analysis.sections.cohort import cohort_blocks
from fedmolar_analysis.sections.data_flow import data_blocks
from fedmolar_analysis.sections.decisions import calibration_section, decision_section, thresholds_section
from fedmolar_analysis.sections.flow import flow_blocks
from fedmolar_analysis.sections.leaderboard import study_sections
from fedmolar_analysis.sections.pooled import pooled_section, scope_section, tests_section
from fedmolar_analysis.sections.reference_standard import standard_section
from fedmolar_analysis.sections.sites import sites_section, subgroup_problem, subgroups_section
from fedmolar_analysis.sections.statement import statistical_limits, statistics_paragraph

_DETAILS = (
    *(scope_section, pooled_section, tests_section, sites_section, subgroups_section),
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
    sections = with_back_matter([*sections[:-1], source, sections[-1]])
    return write_report(sections, out, "Classifiers compared", "From predictions alone", "No pictures of patients")


def analysis_sections(
    predictions: pd.DataFrame,
    options: AnalysisOptions,
    federated: Sequence[str],
    centralized: str | None,
    classes: tuple[str, str],
    recorded_kinds: Mapping[str, str] | None = None,
) -> list[Section]:
    """From the answer, which is first, to the limits, which are last. Runs' own predictions have `recorded_kinds`."""
    if centralized in federated:
        raise InputError(f"{centralized} cannot be both the centralized model and a federated one.")
    kinds = dict.fromkeys(federated, "federated") | ({centralized: "centralized"} if centralized else {})
    keep = [*options.subgroups, *(["subclass"] if "subclass" in predictions else [])]
    others = {model: kind for model, kind in (recorded_kinds or {}).items() if model not in kinds}
    trainings = read_cases(predictions, options, kinds | others, keep, own_run=recorded_kinds is not None)
    models = {model for each in trainings for model in each.roles.shared}
    if unknown := [model for model in kinds if model not in models]:
        raise InputError(f"The predictions have no model {unknown[0]} to take that role. {suggest(unknown[0], models)}")
    for column in options.subgroups:
        if problem := subgroup_problem(trainings[0], column):
            raise InputError(problem)
    findings = Findings(trainings, classes)
    limits = [
        *statistical_limits(findings),
        "Only the predictions were seen. Whether the test cases were kept from training, and whether the margin was "
        "fixed beforehand, cannot be checked here.",
    ]
    return [
        Section("Answer", answer_blocks(findings)),
        _data_section(findings, trainings),
        standard_section(f"Each case is labelled {classes[0]} or {classes[1]}.", ()),
        *result_sections(findings),
        Section("Methods", [statistics_paragraph(findings)]),
        Section("Limits", [Bullets(limits)]),
    ]


def _data_section(findings: Findings, trainings: Sequence[Cases]) -> Section:
    own, classes = findings.example, findings.classes
    folds = {
        each.fold: each.everything.table for each in trainings if (each.variant, each.seed) == (own.variant, own.seed)
    }
    cases, columns = pd.concat(folds.values(), ignore_index=True), list(dict.fromkeys(findings.options.subgroups))
    once = cases.drop_duplicates("_case")
    described = once.drop(columns="split") if len(folds) > 1 else once
    cohort = cohort_blocks(described, once[columns].astype(str), classes, columns)
    flow = flow_blocks(cases, findings.shown.sample("test"), classes)
    counts = data_blocks(folds[own.fold], classes, own.fold, len(folds))
    return Section("Data", [*counts, *flow, *cohort, Paragraph("No row was excluded.")])


def result_sections(findings: Findings) -> list[Section]:
    """What follows the answer and the data, from any kind of evidence. Sections with nothing to say are empty."""
    return [*study_sections(findings), *(section(findings) for section in _DETAILS)]
