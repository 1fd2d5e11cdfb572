"""The reports that need no images and no training: `analyze` and `agreement`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from fedmolar import __version__
from fedmolar.api.compare_runs import join_runs
from fedmolar.data.tables.predictions import read_predictions
from fedmolar.data.tables.ratings import read_ratings
from fedmolar.data.tables.roles import column_key
from fedmolar.data.tables.table import InputTable
from fedmolar.dental.classes import GRADES, task_of, wording_of
from fedmolar.errors import InputError
from fedmolar.progress import phase, say
from fedmolar.settings.loading import amended, load_settings
from fedmolar_analysis.analysis import analysis_sections, write_analysis
from fedmolar_analysis.folders import holding, refuse_taken
from fedmolar_analysis.render.document import Bullets, Paragraph, Section
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.sections.agreement import agreement_sections

_BUILT_WITH = f"Report built with: fedmolar {__version__}"


@phase("Writing the report")
def report_analysis(
    paths: Sequence[Path], out: Path, federated: Sequence[str], centralized: str | None, overrides: Sequence[str]
) -> None:
    """Compare models from their predictions, and say what was found.

    Args:
        paths: One table of predictions, or finished runs that share their test cases.
        out: A new or empty folder for the report.
        federated: The federated models, the primary one first.
        centralized: The model that was trained on pooled data.
        overrides: `KEY=VALUE` for `data.classes`, `data.columns` and the settings under `analysis`.
    """
    only = ("analysis.*", "data.classes", "data.columns", "data.task")
    settings = amended(load_settings(), overrides, only, "has no effect on an analysis")
    options = settings.analysis.model_copy(update={"subgroups": tuple(map(column_key, settings.analysis.subgroups))})
    refuse_taken(out)
    if len(paths) == 1 and not (paths[0] / "run.json").exists():
        if not (task := task_of(settings.data.classes)).binary:
            raise InputError("A table of predictions must be of two classes. For more, name the runs' folders.")
        rows, table = read_predictions(paths[0], task, options.subgroups, settings.data.columns)
        kinds, provenance = None, [*_provenance(table), *table.notes]
        cautions = [f"The table has {warning.kind}: {warning.count:,}." for warning in table.warnings]
        remarks = [*table.notes, *(f"Warning: {warning}" for warning in table.warnings)]
    else:
        runs = join_runs(paths, options.subgroups)
        task, remarks = task_of(settings.data.classes) if settings.data.classes and runs.task.binary else runs.task, []
        rows, kinds, provenance, cautions = runs.predictions, runs.kinds, [*runs.sources, _BUILT_WITH], runs.warnings
    try:
        sections = analysis_sections(
            rows,
            options,
            federated,
            centralized,
            task,
            kinds,
            wording=wording_of(task, settings.data.task),
            cautions=cautions,
            provenance=provenance,
        )
    except InputError as error:
        raise InputError(f"{', '.join(map(str, paths))}: {error}") from error
    with holding(out, "analysis"):
        report = write_analysis(sections, out)
    _sum_up(remarks, sections[0], report)


def report_agreement(
    path: Path,
    out: Path,
    categories: Sequence[str],
    missing: Sequence[str],
    raters: Sequence[str],
    columns: Mapping[str, str] | None = None,
) -> None:
    """Measure how well raters agree, and say what was found.

    Args:
        path: A table of ratings.
        out: A new or empty folder for the report.
        categories: The scale, in order.
        missing: The codes that mean no rating.
        raters: Those to compare. Unset, all are.
        columns: The titles that the user gave for roles.
    """
    refuse_taken(out)
    places, scale, table = read_ratings(path, categories, missing, raters, columns, GRADES)
    sections = agreement_sections(places, scale, " ".join(table.notes))
    provenance = Section("Provenance", [Bullets(_provenance(table))])
    with holding(out, "agreement"):
        report = write_report([*sections, provenance], out, "Agreement between raters")
    _sum_up(table.notes, sections[0], report)


def _provenance(source: InputTable) -> list[str]:
    return [f"Input: a table with SHA-256 {source.sha256}", _BUILT_WITH]


def _sum_up(remarks: Sequence[str], answer: Section, report: Path) -> None:
    sentences = [f"{block.lead} {block.text}".strip() for block in answer.blocks if isinstance(block, Paragraph)]
    say("\n".join([*remarks, *sentences, f"Report: {report}"]))
