"""`fedmolar report`: a run folder's report again, or the first one of a simulator workspace or downloaded job."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from fedmolar.api.arguments import DATA_READING
from fedmolar.data.tables.roles import column_key
from fedmolar.dental.study_data import read_data
from fedmolar.errors import InputError, JobAborted, RunFailed
from fedmolar.progress import phase
from fedmolar.reporting.build import build_report
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.folder import JOB_RESULTS, RunFolder
from fedmolar.runs.ownership import RUN, owning, refuse_if_taken
from fedmolar.runs.records import Records
from fedmolar.runs.tables import split_table
from fedmolar.settings import Settings
from fedmolar.settings.loading import amended
from fedmolar_analysis.files import read_json
from fedmolar_analysis.folders import mark, marked_as

# What NVFlare makes between a simulator workspace or a downloaded job and our results in it.
_NVFLARE_FOLDERS = ("server", "simulate_job", "workspace")
_OUTPUTS = (
    "run.json",
    "split.csv",
    "predictions.csv",
    "shared.json",
    "cohort.json",
    "report.html",
    "report.docx",
    "supplement.html",
    "model.safetensors",
    "model-card.md",
    "models",
    "training",
    "tensorboard",
    "tables",
    "figures",
    "patients",
    "work",
)


@phase("Reading the run")
def rebuild_report(
    folder: Path,
    pictures: bool | None = None,
    allow_imports: Collection[str] = (),
    overrides: Sequence[str] = (),
    manifests: Sequence[Path] = (),
) -> RunFolder:
    """Build a report, and return the run folder that holds it.

    Args:
        folder: A finished run, a simulator workspace, a downloaded job, or the folder above one of these two.
        pictures: Overrides `analysis.pictures`.
        allow_imports: Code of the user's own that Grad-CAM may import.
        overrides: Texts of `--set`, which change `analysis` settings or `data.task` for this report alone.
        manifests: Where a new subgroup is read from. Without any, those that the run was made from.
    """
    run = RunFolder(folder.resolve())
    if not run.is_complete:
        if run.info_file.exists() and not _job_results(run.path):
            raise InputError(f"The run in {folder} is not complete. Finish it by repeating its command with --resume.")
        source = completed_job(run.path)
        home = next(path for path in source.path.parents if path == run.path or path.name not in _NVFLARE_FOLDERS)
        if not (run := RunFolder(home)).is_complete:
            return _first_report(source, run, pictures, overrides)
    if (found := refuse_if_taken(run, resume=True) if run.info_file.exists() else None) is None:
        raise InputError(f"{folder} holds a validation that kept no models. Repeat `fedmolar validate` with --set.")
    asked = amended(found.settings, overrides, ("analysis.*", "data.task", *DATA_READING), "would need new training")
    if found.settings.analysis.threshold_data == "validation" != asked.analysis.threshold_data:
        raise InputError("This run did not score its training cases, so analysis.threshold_data must stay validation.")
    columns = _later_columns(run, asked, found.settings, manifests)
    with owning(run, found, private=False):  # Its owner may have opened it to colleagues.
        build_report(run.path, pictures, allow_imports=allow_imports, asked=asked, later_columns=columns)
    return run


def completed_job(folder: Path) -> RunFolder:
    """Return the results of the one job in `folder`. Raise RunFailed if it did not finish, or InputError for none."""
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


def _first_report(source: RunFolder, run: RunFolder, pictures: bool | None, overrides: Sequence[str]) -> RunFolder:
    """NVFlare made this folder for one of our jobs, so it can become that job's run folder."""
    if overrides:
        raise InputError(
            f"--set needs a finished run, and {run.path} holds none. Build its first report without --set."
        )
    if marked_as(run.path) != RUN and (taken := [name for name in _OUTPUTS if (run.path / name).exists()]):
        raise InputError(f"{run.path} already holds {', '.join(taken)}, which the report would overwrite.")
    mark(run.path, RUN)
    with owning(run, refuse_if_taken(run, resume=True)):
        complete_run(source, run, source.read_info(), pictures=pictures)
    return run


def _later_columns(run: RunFolder, asked: Settings, declared: Settings, given: Sequence[Path]) -> pd.DataFrame | None:
    """By case, the subgroups that are asked for now and that split.csv lacks."""
    split = run.read_table("split.csv")
    at_hand = {column_key(name) for name in (*declared.analysis.subgroups, *([] if split is None else split))}
    if not (wanted := [name for name in asked.analysis.subgroups if column_key(name) not in at_hand]):
        return None
    recorded = map(Path, read_json(run.manifests_file) if run.manifests_file.exists() else ())
    manifests = given or list(recorded) or [run.cohort_file]
    if split is None or not split["image"].any():
        raise InputError(f"analysis.subgroups names {wanted[0]}, but the manifest's columns stayed at the sites.")
    if not all(path.exists() for path in manifests):
        raise InputError(
            f"analysis.subgroups names {wanted[0]}, which is no column of the run's split.csv. Name the run's manifest "
            "with --manifest, to take it from there."
        )
    snapshot = read_data(manifests, asked, trains=False)
    # A case's id holds for as long as the data are the same, wherever they lie. Otherwise its image tells.
    key = ["case" if snapshot.data_hash == run.read_info().data_hash else "image", "label"]
    cases, now = split.drop_duplicates("case"), split_table(snapshot).drop_duplicates("case")
    columns = cases[["case", "image", "label"]].merge(now[[*key, *wanted]], on=key)
    if len(columns) != len(cases):
        raise InputError(f"The manifest no longer has the cases of the run in {run.path}, with their labels.")
    return columns[["case", *wanted]]
