"""Building the report of a run or a validation: its folder's evidence, put through the one outline."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.dental.classes import wording_of
from fedmolar.models.model_file import ModelInfo
from fedmolar.progress import phase
from fedmolar.reporting import context, validation
from fedmolar.reporting.cautions import changed_questions, diverged
from fedmolar.reporting.cohort import cohort_and_standards
from fedmolar.reporting.heat_maps import heat_maps_of
from fedmolar.reporting.methods import design_of, further_methods, methods_of
from fedmolar.reporting.model_card import model_card
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.runs.model_files import model_files
from fedmolar.runs.tables import LEARNING_CURVE
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import write_text
from fedmolar_analysis.outline import Study, sections_of
from fedmolar_analysis.render.style import arm_of
from fedmolar_analysis.render.wording import applicable, capital, count, listing, sentences
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.results.monitoring import round_signals
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.sections.heat_maps import HeatMaps
from fedmolar_analysis.sections.manuscript import kinds_of_training, task_in_prose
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
    asked: Settings | None = None,
    later_columns: pd.DataFrame | None = None,
) -> Path:
    """Write a run's or a validation's tables, figures, report and Word file, and a run's model card.

    Args:
        run: Its folder, which the caller holds.
        pictures: Whether to make heat maps, in place of `analysis.pictures`.
        allow_imports: The networks, given by import path, that may load.
        device: Where to make heat maps. By default the run's own choice, if this machine has it.
        asked: Its `analysis` settings and `data.task` replace the run's own.
        later_columns: A row for each `case`, with the subgroups among them that split.csv lacks.

    Returns:
        The path of report.html.
    """
    data = RunData.read(RunFolder(run), asked.analysis if asked else None, later_columns)
    files, maps = _model_files(data), HeatMaps({}, "Pictures were switched off.")
    if data.info.settings.analysis.pictures if pictures is None else pictures:
        maps = heat_maps_of(data, files, allow_imports, device)
    wording = wording_of(data.info.task, (asked or data.info.settings).data.task)
    sections = sections_of(study := replace(study_of(data), heat_maps=maps, wording=wording))
    # By name as well as by the writer's list, since a copied folder may have lost that hidden file.
    for path in (*run.glob("figures/*"), *run.glob("patients/*")):
        if _PICTURES.fullmatch(path.name):
            path.unlink()
    report = write_report(sections, run, *_titles(study, data.info))
    if not data.info.models and not changed_questions(data.declared.analysis, data.info.settings.analysis):
        write_text(data.folder.card_file, model_card(data, study, sections, files))
    return report


def study_of(run: RunData) -> Study:
    """Return all the evidence in a `run`'s folder but its heat maps."""
    info, signals = run.info, round_signals(run.history, run.updates)
    cohort, standards = cohort_and_standards(run)
    study = Study(
        run.findings,
        _noisy_counts(run) if info.released and run.split is None else run.cases,
        lacking=context.lacking_counts(run),
        wording=wording_of(info.task),
        cautions=_first_screen(run, alerts(signals)),
        sites=list(info.sites),
        cohort=cohort,
        standards=standards,
        warnings=info.warnings,
        notes=[*info.incidents, *info.notes],
        shared=run.shared,
        histogram=next(iter(info.released.values()), None),
        unsent=run.predictions if info.released else None,
        provenance=context.provenance(info),
        phantoms=info.phantoms,
        limits=[*context.main_limits(run), context.NOT_A_DEVICE],
        further_limits=context.further_limits(run),
    )
    if info.models:
        return replace(
            study,
            design="They were scored with the weights, threshold and calibration that an earlier study had fixed.",
            models=validation.models_table(info),
            at_home={model.name: model.info.at_home for model in info.models},
            copies=validation.copies_of(run),
        )
    return replace(
        study,
        guarantees=context.guarantees_table(info),
        history=run.of_shown(run.history),
        learning_curve=pd.read_csv(curve) if (curve := run.folder.path / LEARNING_CURVE).exists() else None,
        roles=run.roles,
        signals=signals,
        similarity=pd.DataFrame() if run.similarity is None else run.similarity,
        failed={arm_of(model) for model, _ in diverged(run.history, run.shown["variant"])},
        design=design_of(info, run.settings),
        methods=methods_of(info, run.settings),
        further_methods=further_methods(info, run.settings),
        settings=context.settings_table(info.settings),
    )


def _noisy_counts(run: RunData) -> pd.DataFrame:
    """All that real sites tell of their cohort in a bounded study."""
    parts = [part.sample("test") for part in run.findings.shown.endpoints]
    (shares,) = run.info.task.class_shares(np.array([[part.positives / part.cases] for part in parts]))
    sizes = (shares.clip(0) * run.findings.shown.sample("test").cases).round().astype(int)
    return pd.DataFrame({"site": POOLED, "fold": 0, "split": "test", "label": range(len(sizes)), "n": sizes})


def _model_files(run: RunData) -> Mapping[Path, ModelInfo]:
    """A validation's models go by the names that it gave them."""
    if run.info.models:
        return {
            run.folder.models / model.file_name: model.info.model_copy(
                update={"model": model.name, "site": None, **run.shown}
            )
            for model in run.info.models
        }
    # A damaged or foreign file costs only its own heat maps, and that section names the models that have none.
    return model_files(run.folder)


def _titles(study: Study, info: RunInfo) -> tuple[str, str]:
    kinds = kinds_of_training(study.findings) or ["federated"]
    design = (
        f"{listing(kinds)} training{' compared' * (len(kinds) > 1)}" if study.trained else "a validation on new cases"
    )
    private = ", under differential privacy" if info.released else ""
    subtitle = " · ".join(filter(None, ["Draft manuscript", info.started[:10], "No pictures of patients"]))
    return f"{capital(task_in_prose(study.findings, study.wording))}: {design}{private}", subtitle


def _first_screen(run: RunData, flagged: list[str]) -> list[str]:
    info, warnings, alerts = run.info, sum(run.info.warnings.values()), [*run.info.incidents, *flagged]
    notices = sentences(
        info.phantoms and "The images are phantoms, not patients.",
        info.status == "failed" and "The run failed, so these results may be incomplete.",
        *(alerts if len(alerts) <= _MOST_ALERTS else [f"The supplement lists {len(alerts)} incidents and alerts."]),
        warnings and f"The data checks gave {count(warnings, 'warning')}; see the supplement.",
    )
    return applicable(*run.cautions, changed_questions(run.declared.analysis, info.settings.analysis), notices)
