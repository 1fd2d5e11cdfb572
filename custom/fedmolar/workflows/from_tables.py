"""The reports that need one table and no run: `analyze` and `agreement`. Each returns the lines to print."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from fedmolar import __version__
from fedmolar.data.tables.predictions import read_predictions
from fedmolar.data.tables.ratings import read_ratings
from fedmolar.data.tables.reading import column_key
from fedmolar.errors import InputError
from fedmolar.settings.loading import differing_keys, load_settings
from fedmolar_analysis.analysis import analysis_sections, write_analysis
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import claim_folder
from fedmolar_analysis.render.document import Bullets, Paragraph, Section
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.sections.agreement import agreement_sections


def report_predictions(
    path: Path, out: Path, federated: Sequence[str], centralized: str | None, overrides: Sequence[str]
) -> list[str]:
    settings = load_settings("paper", overrides)
    for key in differing_keys(load_settings("paper"), settings):
        if not key.startswith("analysis.") and key != "data.classes":
            raise InputError(f"{key} has no effect on an analysis. Set only data.classes and analysis.* here.")
    options = settings.analysis.model_copy(update={"subgroups": tuple(map(column_key, settings.analysis.subgroups))})
    predictions, reading = read_predictions(path, settings.data.classes, options.subgroups)
    try:
        sections = analysis_sections(
            predictions, options, federated, centralized, settings.data.classes or MOLAR_CLASSES
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    claim_folder(out)
    report = write_analysis(sections, out, [*_provenance(path), reading])
    return [reading, *_sentences(sections[0]), f"Report: {report}"]


def report_agreement(path: Path, out: Path, categories: Sequence[str]) -> list[str]:
    ratings = read_ratings(path, categories)
    sections = agreement_sections(ratings.places, ratings.categories, ratings.reading)
    claim_folder(out)
    report = write_report(
        [*sections, Section("Provenance", [Bullets(_provenance(path))])], out, "Agreement between raters"
    )
    return [ratings.reading, *_sentences(sections[0]), f"Report: {report}"]


def _provenance(path: Path) -> list[str]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return [f"Input: {path.name} (SHA-256 {digest})", f"Report built with: fedmolar {__version__}"]


def _sentences(answer: Section) -> list[str]:
    return [f"{block.lead} {block.text}".strip() for block in answer.blocks if isinstance(block, Paragraph)]
