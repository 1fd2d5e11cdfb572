"""Building the report of a run or a validation: its folder's evidence, put through the one outline."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fedmolar.dental.classes import wording_of
from fedmolar.errors import InputError
from fedmolar.models.model_file import ModelInfo
from fedmolar.progress import phase
from fedmolar.reporting import context, validation
from fedmolar.reporting.cautions import changed_questions
from fedmolar.reporting.cohort import cohort_and_standards
from fedmolar.reporting.heat_maps import heat_maps_of
from fedmolar.reporting.methods import training_methods, without_paths
from fedmolar.reporting.model_card import model_card
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import read_model_info
from fedmolar_analysis.files import write_text
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.outline import Study, sections_of
from fedmolar_analysis.render.wording import applicable, count, listing, sentences
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.results.monitoring import round_signals
from fedmolar_analysis.sections.heat_maps import HeatMaps
from fedmolar_analysis.sections.training import alerts

_MOST_ALERTS = 2
_PICTURES = re.compile(r"gradcam-(examples|means)(-\d+)?\.(png|pdf)|heat-maps\.html")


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
    """Write a run's or a validation's tables, figures, report and Word file, and a run's model card.

    Args:
        run: Its folder, which the caller holds.
        pictures: Whether to make heat maps, in place of `analysis.pictures`.
        allow_imports: The networks, given by import path, that may load.
        device: Where to make heat maps. By default the run's own choice, if this machine has it.
        questions: They replace the run's `analysis` settings.
        later_columns: A row for each `case`, with the subgroups among them that split.csv lacks.

    Returns:
        The path of report.html.
    """
    data = RunData.read(RunFolder(run), questions, later_columns)
    files, maps = _model_files(data), HeatMaps({}, "Pictures were switched off.")
    if data.info.settings.analysis.pictures if pictures is None else pictures:
        maps = heat_maps_of(data, files, allow_imports, device)
    sections = sections_of(study := replace(study_of(data), heat_maps=maps))
    # By name as well as by the writer's list, since a copied folder may have lost that hidden file.
    for path in (*run.glob("figures/*"), *run.glob("patients/*")):
        if _PICTURES.fullmatch(path.name):
            path.unlink()
    report = write_report(sections, run, *_titles(data))
    if not data.info.models and not changed_questions(data.declared.analysis, data.info.settings.analysis):
        write_text(run / "model-card.md", model_card(data, study, sections, files))
    return report


def study_of(run: RunData) -> Study:
    """Return all the evidence in a `run`'s folder but its heat maps."""
    info, signals = run.info, round_signals(run.history, run.updates)
    cohort, standards = cohort_and_standards(run)
    study = Study(
        run.findings,
        run.cases,
        lacking=context.lacking_counts(run),
        wording=wording_of(info.task),
        cautions=_first_screen(run, alerts(signals)),
        sites=list(info.sites),
        cohort=cohort,
        standards=standards,
        warnings=info.warnings,
        notes=[*info.incidents, *info.notes],
        shared=run.shared,
        provenance=context.provenance(info),
        limits=context.limits(run),
    )
    if info.models:
        at_home = {model.name: model.info.at_home for model in info.models}
        return replace(study, models=validation.models_table(info), at_home=at_home, copies=validation.copies_of(run))
    return replace(
        study,
        guarantees=context.guarantees_table(info),
        history=run.of_shown(run.history),
        roles=run.roles,
        signals=signals,
        similarity=pd.DataFrame() if run.similarity is None else run.similarity,
        training_methods=training_methods(info, run.settings),
        settings=context.settings_table(info.settings),
    )


def _model_files(run: RunData) -> Mapping[Path, ModelInfo]:
    """A validation's models go by the names that it gave them."""
    if run.info.models:
        return {
            run.folder.models / model.file_name: model.info.model_copy(
                update={"model": model.name, "site": None, **run.shown}
            )
            for model in run.info.models
        }
    files = {}
    for path in sorted(run.folder.models.glob("[!.]*.safetensors")):
        # A damaged or foreign file costs only its own heat maps, and that section names the models that have none.
        with suppress(InputError):
            files[path] = read_model_info(path)
    return files


def _titles(run: RunData) -> tuple[str, str]:
    info, endpoint = run.info, run.findings.endpoint
    kinds = [name for name in ("local", "federated", "centralized") if getattr(run.roles, name)] or ["federated"]
    title = f"{listing(kinds).capitalize()} training{' compared' * (len(kinds) > 1)}"
    network = without_paths("model.name", run.settings.model.name)
    if models := info.models:
        title, network = f"Validation of {models[0].name if len(models) == 1 else count(len(models), 'model')}", ""
    facts = [f"{endpoint.positive} against {endpoint.negative}", network, info.started[:10]]
    return title, " · ".join(filter(None, [*facts, "No pictures of patients"]))


def _first_screen(run: RunData, flagged: list[str]) -> list[str]:
    info, warnings = run.info, sum(run.info.warnings.values())
    notices = sentences(
        info.phantoms and context.PHANTOMS,
        info.status == "failed" and "The run failed, so these results may be incomplete.",
        sentences(*flagged) if len(flagged) <= _MOST_ALERTS else f"There are {len(flagged)} alerts under Monitoring.",
        info.incidents and f"The study had {count(len(info.incidents), 'incident')}; see Data.",
        warnings and f"The data checks gave {count(warnings, 'warning')}; see Data.",
    )
    return applicable(*run.cautions, changed_questions(run.declared.analysis, info.settings.analysis), notices)
