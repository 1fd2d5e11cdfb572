"""The reports that need no images and no training: `analyze` and `agreement`. Each returns the lines to print."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fedmolar import __version__
from fedmolar.api.compare_runs import join_runs
from fedmolar.data.tables.predictions import read_predictions
from fedmolar.data.tables.ratings import read_ratings
from fedmolar.data.tables.reading import InputTable, column_key
from fedmolar.errors import InputError
from fedmolar.settings.loading import differing_keys, load_settings
from fedmolar_analysis.analysis import analysis_sections, write_analysis
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import claim_folder
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.render.document import Bullets, Paragraph, Section
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.sections.agreement import agreement_sections

_BUILT_WITH = f"Report built with: fedmolar {__version__}"


def report_predictions(
    path: Path, out: Path, federated: Sequence[str], centralized: str | None, overrides: Sequence[str]
) -> list[str]:
    options, classes = _choices(overrides)
    predictions = read_predictions(path, classes, options.subgroups)
    try:
        sections = analysis_sections(predictions.rows, options, federated, centralized, classes or MOLAR_CLASSES)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    sections = _with_warnings(sections, _warnings(predictions.source))
    claim_folder(out)
    report = write_analysis(sections, out, [*_provenance(predictions.source), *predictions.source.notes])
    return [*predictions.source.notes, *_sentences(sections[0]), f"Report: {report}"]


def report_runs(
    folders: Sequence[Path], out: Path, federated: Sequence[str], centralized: str | None, overrides: Sequence[str]
) -> list[str]:
    options, classes = _choices(overrides)
    runs = join_runs(folders, options.subgroups)
    sections = analysis_sections(runs.predictions, options, federated, centralized, classes or runs.classes, runs.kinds)
    sections = _with_warnings(sections, runs.warnings)
    claim_folder(out)
    report = write_analysis(sections, out, [*runs.sources, _BUILT_WITH])
    return [*_sentences(sections[0]), f"Report: {report}"]


def _choices(overrides: Sequence[str]) -> tuple[AnalysisOptions, tuple[str, str] | None]:
    settings = load_settings("paper", overrides)
    for key in differing_keys(load_settings("paper"), settings):
        if not key.startswith("analysis.") and key != "data.classes":
            raise InputError(f"{key} has no effect on an analysis. Set only data.classes and analysis.* here.")
    subgroups = tuple(map(column_key, settings.analysis.subgroups))
    return settings.analysis.model_copy(update={"subgroups": subgroups}), settings.data.classes


def report_agreement(
    path: Path, out: Path, categories: Sequence[str], missing: Sequence[str], raters: Sequence[str]
) -> list[str]:
    ratings = read_ratings(path, categories, missing, raters)
    sections = agreement_sections(ratings.places, ratings.categories, " ".join(ratings.source.notes))
    sections = _with_warnings(sections, _warnings(ratings.source))
    claim_folder(out)
    provenance = Section("Provenance", [Bullets(_provenance(ratings.source))])
    report = write_report([*sections, provenance], out, "Agreement between raters")
    return [*ratings.source.notes, *_sentences(sections[0]), f"Report: {report}"]


def _warnings(source: InputTable) -> list[str]:
    """They name the table's file, but not the user's folders."""
    return [text.replace(str(source.path), source.path.name) for text in source.warnings]


def _with_warnings(sections: Sequence[Section], texts: Sequence[str]) -> list[Section]:
    """Doubts about the input stand above the answer."""
    warnings = [Paragraph(text, "Warning:", kind="warning") for text in texts]
    answer, *rest = sections
    return [replace(answer, blocks=[*warnings, *answer.blocks]), *rest]


def _provenance(source: InputTable) -> list[str]:
    return [f"Input: {source.path.name} (SHA-256 {source.sha256})", _BUILT_WITH]


def _sentences(answer: Section) -> list[str]:
    return [f"{block.lead} {block.text}".strip() for block in answer.blocks if isinstance(block, Paragraph)]
