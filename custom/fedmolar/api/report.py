"""`fedmolar report`: a run folder's report again, or the first one of a simulator workspace or downloaded job."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from fedmolar.data.tables.reading import column_key
from fedmolar.errors import InputError, JobAborted, RunFailed, suggest
from fedmolar.reporting.build import build_report
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.folder import JOB_RESULTS, RunFolder
from fedmolar.runs.ownership import RUN, owning
from fedmolar.runs.records import Records
from fedmolar.settings.loading import differing_keys, overridden
from fedmolar_analysis.folders import mark
from fedmolar_analysis.options import AnalysisOptions

_OUTPUTS = (
    "run.json",
    "split.csv",
    "predictions.csv",
    "shared.json",
    "cohort.json",
    "report.html",
    "report.docx",
    "model-card.md",
    "models",
    "training",
    "tensorboard",
    "tables",
    "figures",
    "patients",
    "work",
)


def rebuild_report(
    folder: Path, pictures: bool | None, allow_imports: Collection[str], overrides: Sequence[str] = ()
) -> RunFolder:
    """`overrides` change `analysis` settings for this report alone."""
    run = RunFolder(folder.resolve())
    if run.validation_file.exists():
        raise InputError(f"{folder} holds a validation. For another report, repeat `fedmolar validate` with --set.")
    if run.info_file.exists() and run.read_info().status == "complete":
        questions = _new_questions(run, overrides) if overrides else None
        with owning(run, resume=True, private=False):
            build_report(run.path, pictures, allow_imports=allow_imports, questions=questions)
        return run
    if overrides:
        raise InputError(f"--set needs a finished run, and {folder} holds none. Build its first report without --set.")
    if run.info_file.exists() and not _job_results(folder):
        raise InputError(f"The run in {folder} is not complete. Finish it by repeating its command with --resume.")
    source = completed_job(folder)
    if not run.info_file.exists() and (taken := [name for name in _OUTPUTS if (run.path / name).exists()]):
        raise InputError(f"{folder} already holds {', '.join(taken)}. Name the workspace or job folder itself.")
    mark(run.path, RUN)
    with owning(run, resume=True):
        complete_run(source, run, source.read_info(), pictures=pictures)
    return run


def _new_questions(run: RunFolder, overrides: Sequence[str]) -> AnalysisOptions:
    declared = run.read_info().settings
    asked = overridden(declared.model_dump(mode="json"), overrides)
    if others := [key for key in differing_keys(declared, asked) if not key.startswith("analysis.")]:
        raise InputError(f"{others[0]} would need new training. A report can change only analysis.* settings.")
    if declared.analysis.threshold_data == "validation" != asked.analysis.threshold_data:
        raise InputError("This run did not score its training cases, so analysis.threshold_data must stay validation.")
    split = run.read_table("split.csv")
    columns = [] if split is None else [column_key(column) for column in split if split[column].ne("").any()]
    for name in asked.analysis.subgroups:
        if name not in declared.analysis.subgroups and column_key(name) not in columns:
            raise InputError(
                f"analysis.subgroups names {name}, which is no column of the run's split.csv. {suggest(name, columns)}"
            )
    return asked.analysis


def completed_job(folder: Path) -> RunFolder:
    found = _job_results(folder)
    if len(found) != 1:
        holds = f"holds {len(found)} jobs; name one" if found else "holds no run, simulator workspace or downloaded job"
        raise InputError(f"{folder} {holds}.")
    source = RunFolder(found[0].parent.resolve())
    if not Records(source).completion_mark.exists():
        info = source.read_info()
        raise (JobAborted if info.job_aborted else RunFailed)(info.error or f"The job in {folder} did not finish.")
    return source


def _job_results(folder: Path) -> list[Path]:
    """The depths cover a simulator workspace, and a downloaded job or the folder above it."""
    return [path for depth in range(4) for path in folder.glob("*/" * depth + f"{JOB_RESULTS}/run.json")]
