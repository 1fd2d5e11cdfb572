"""Building a run's tables, figures, report and model card."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import pandas as pd

from fedmolar.errors import InputError
from fedmolar.models.model_file import ModelInfo, read_model_info
from fedmolar.phases import phase
from fedmolar.reporting.cohort import reference_standard_of
from fedmolar.reporting.context import PHANTOMS, data_section, privacy_section, provenance_section, run_limits
from fedmolar.reporting.methods import training_methods
from fedmolar.reporting.model_card import model_card
from fedmolar.reporting.pictures import gradcam_section, no_pictures
from fedmolar.reporting.post_hoc import changed_questions, later_additions
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar_analysis.analysis import result_sections
from fedmolar_analysis.files import PARTIAL_PREFIX, write_text
from fedmolar_analysis.monitoring.section import alerts, monitoring_section
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.render.document import Block, Bullets, Figure, Paragraph, Section
from fedmolar_analysis.render.wording import count
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.sections.answer import answer_blocks
from fedmolar_analysis.sections.checklist import TRAINING_METHODS, with_back_matter
from fedmolar_analysis.sections.sites import sharing_section
from fedmolar_analysis.sections.statement import statistical_limits, statistics_paragraph
from fedmolar_analysis.sections.training import training_section

_MOST_ALERTS = 2


@phase("Writing the report")
def build_report(
    run: Path,
    pictures: bool | None = None,
    *,
    allow_imports: Collection[str] = (),
    device: str | None = None,
    questions: AnalysisOptions | None = None,
    later_columns: pd.DataFrame | None = None,
) -> Path:
    """Rebuild a run folder's tables, figures, report, Word file and model card, and return the report's path.

    `pictures` overrides `analysis.pictures`. `allow_imports` lists architectures, given by import path, that may load.
    `device` is where Grad-CAM runs, by default the run's own choice if this machine has it.
    `questions` replace the run's `analysis` settings.
    """
    data = RunData.read(RunFolder(run), questions, later_columns)
    files = _model_files(data.folder)
    findings = data.findings
    results, limits = result_sections(findings), [*statistical_limits(findings), *run_limits(data)]
    wanted = data.info.settings.analysis.pictures if pictures is None else pictures
    gradcam = no_pictures("pictures were switched off.")
    if wanted:
        gradcam = gradcam_section(data, files, allow_imports, device)
    trained = Paragraph(training_methods(data.info, data.settings), f"{TRAINING_METHODS}.")
    sections = [
        Section("Answer", [*_notices(data, gradcam), *answer_blocks(findings)]),
        data_section(data),
        reference_standard_of(data),
        *([] if data.shared is None else [sharing_section(data.shared, findings.example)]),
        *results,
        privacy_section(data),
        training_section(data.of_shown(data.history), data.roles, findings.example.name if findings.best else ""),
        monitoring_section(data.history, data.updates, data.similarity),
        gradcam,
        Section("Methods", [trained, statistics_paragraph(findings)]),
        provenance_section(data),
        Section("Limits", [Bullets(limits)]),
    ]
    _remove_pictures(run)
    report = write_report(with_back_matter(sections), run, *_titles(data, gradcam))
    if not changed_questions(data):  # The card describes the model files, which keep their thresholds.
        write_text(run / "model-card.md", model_card(data, results, files, limits))
    return report


def _model_files(folder: RunFolder) -> dict[Path, ModelInfo]:
    files = {}
    for path in sorted(folder.models.glob("*.safetensors")):
        # A damaged or foreign file costs only its own Grad-CAM, and that section names the models that have none.
        with suppress(InputError):
            if not path.name.startswith(PARTIAL_PREFIX):
                files[path] = read_model_info(path)
    return files


def _remove_pictures(run: Path) -> None:
    """By name as well as by the writer's list, since a copied folder may have lost that hidden file."""
    for path in (run / "figures").glob("gradcam-*"):
        if re.fullmatch(r"gradcam-(examples|means)(-\d+)?\.(png|pdf)", path.name):
            path.unlink()


def _has_pictures(gradcam: Section) -> bool:
    return any(isinstance(block, Figure) for block in gradcam.blocks)


def _titles(data: RunData, gradcam: Section) -> tuple[str, str, str]:
    roles, (negative, positive) = data.roles, data.info.classes
    kinds = [name for name in ("local", "federated", "centralized") if getattr(roles, name)] or ["federated"]
    title = " and ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]])).capitalize() + " training"
    pictures = "The pictures are of phantoms" if data.info.phantoms else "Holds pictures of patients"
    facts = [f"{positive} against {negative}", data.settings.model.name, data.info.started[:10]]
    pictures = pictures if _has_pictures(gradcam) else "No pictures of patients"
    return f"{title} compared" if len(kinds) > 1 else title, " · ".join(filter(None, facts)), pictures


def _notices(data: RunData, gradcam: Section) -> list[Block]:
    notices = [PHANTOMS] if data.info.phantoms else []
    if _has_pictures(gradcam) and not data.info.phantoms:
        notices.append(
            "The file report.html and the figures folder hold pictures of patients. Before you share them, "
            "rebuild with fedmolar report --no-pictures."
        )
    if data.info.status == "failed":
        notices.append(f"The run failed, so these results may be incomplete: {data.info.error}")
    flagged = alerts(data.history, data.updates)
    notices += flagged if len(flagged) <= _MOST_ALERTS else [f"There are {len(flagged)} alerts under Monitoring."]
    if data.info.warnings:
        notices.append(f"The data checks gave {count(len(data.info.warnings), 'warning')}; see Data.")
    doubts = [*data.cautions, later_additions(data.info), changed_questions(data), " ".join(notices)]
    return [Paragraph(text, kind="warning") for text in doubts if text]
