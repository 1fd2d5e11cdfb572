"""`fedmolar analyze RUN RUN...`: finished runs as the variants of one study, joined by their cases' identity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import pandas as pd

from fedmolar.errors import InputError
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar_analysis.roles import DEFAULT
from fedmolar_analysis.task import Task

_CASE = ["site", "case"]


@dataclass(frozen=True, eq=False)
class JoinedRuns:
    """The predictions of several runs as one table, with the lines on their `sources` and the `warnings` to print."""

    predictions: pd.DataFrame
    kinds: dict[str, str]
    task: Task
    sources: list[str]
    warnings: list[str]


def join_runs(folders: Sequence[Path], subgroups: Sequence[str]) -> JoinedRuns:
    """Join the finished runs in `folders`, with those of their columns that are named as `subgroups`."""
    runs = {name: _finished(folder) for name, folder in zip(_names(folders), folders, strict=True)}
    same_data = len({run.info.data_hash for run in runs.values()}) == 1
    tables = {name: _predictions(name, run, same_data, subgroups) for name, run in runs.items()}
    (first, leader), *others = runs.items()
    for name, run in others:
        if run.info.task != leader.info.task:
            raise InputError(f"The runs {first} and {name} have different classes.")
        if odd := _test_cases(tables[first]) ^ _test_cases(tables[name]):
            raise InputError(
                f"The runs {first} and {name} do not share their test cases: {len(odd):,} are in one only, or differ "
                "in fold or label. Runs share them if they have the same manifest and split settings."
            )
    warnings = ["These runs were put side by side after their results were seen, so the comparison is exploratory."]
    if not same_data:
        warnings.append("The runs' data differ, so their test cases were matched by site, patient and file name.")
    for name, run in runs.items():
        warnings += [f"{name}: {caution}" for caution in run.cautions]
        if run.info.phantoms:
            warnings.append(f"{name} is a run on phantoms, which say nothing about patients.")
    return JoinedRuns(
        pd.concat(tables.values(), ignore_index=True),
        {model: kind for run in runs.values() for model, kind in run.kinds.items() if kind != "local"},
        leader.info.task,
        [f"Input: the run {name} (data SHA-256 {run.info.data_hash})" for name, run in runs.items()],
        warnings,
    )


def _names(folders: Sequence[Path]) -> list[str]:
    """The last parts of each path, as many as it takes to tell them apart."""
    parts = [folder.resolve().parts for folder in folders]
    for depth in range(1, max(map(len, parts)) + 1):
        if len(set(names := ["/".join(own[-depth:]) for own in parts])) == len(names):
            return names
    raise InputError("The same run is named twice.")


def _finished(folder: Path) -> RunData:
    if not folder.is_dir():
        raise InputError(f"{folder} is no run folder. Give either one table of predictions, or finished runs.")
    run = RunData.read(RunFolder(folder))
    if run.info.status != "complete":
        raise InputError(f"The run in {folder} is not complete. Finish it by repeating its command with --resume.")
    if run.predictions is None:
        raise InputError(f"The run in {folder} shared no single cases, so it cannot be paired with another.")
    return run


def _predictions(name: str, run: RunData, same_data: bool, subgroups: Sequence[str]) -> pd.DataFrame:
    """Of the variants in which every site trained. A case's number means the same only in runs of the same data."""
    table = run.predictions_with(subgroups)
    if missing := [column for column in subgroups if column not in table]:
        raise InputError(f"The run {name} has no column {missing[0]}: a run keeps only its own analysis.subgroups.")
    table = table[table["variant"].isin(run.variants)]
    if not same_data:
        table = table.assign(case=table["case"].map(_identities(name, run)))
    return table.assign(variant=[name if own == DEFAULT else f"{name}/{own}" for own in table["variant"]])


def _identities(name: str, run: RunData) -> dict[str, str]:
    cases = pd.DataFrame({"image": [""]}) if run.split is None else run.split.drop_duplicates("case")
    if cases["image"].ne("").all():
        files = cases["image"].map(lambda image: PurePath(image).name)
        if (identities := cases["site"] + "/" + cases["patient"] + "/" + files).is_unique:
            return dict(zip(cases["case"], identities, strict=True))
    raise InputError(f"The runs' data differ, and the cases of {name} have no file names that tell them apart.")


def _test_cases(predictions: pd.DataFrame) -> set[tuple]:
    return set(predictions.loc[predictions["split"] == "test", [*_CASE, "fold", "label"]].itertuples(index=False))
