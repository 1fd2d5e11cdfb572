"""`fedmolar review`: the labels that a study's own held-out scores contradict most firmly."""

from __future__ import annotations

import math
import shlex
from contextlib import suppress
from os.path import commonpath
from pathlib import Path

import pandas as pd

from fedmolar.data.cases import OF_ONE_VIEW, REREAD
from fedmolar.dental.classes import OVERLAP
from fedmolar.dental.cutting import ROOTS
from fedmolar.dental.study_data import read_data
from fedmolar.errors import InputError
from fedmolar.progress import say
from fedmolar.reporting.cautions import diverged
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.provenance import kept_snapshot
from fedmolar.runs.tables import case_ids
from fedmolar.seeds import derive_seed
from fedmolar.settings.schema import WIDE
from fedmolar_analysis.files import read_json, write_csv
from fedmolar_analysis.folders import holding, refuse_taken
from fedmolar_analysis.results.labels import classified


def review(folder: Path, out: Path, top: int | None = None) -> None:
    """Write doubtful.csv: a run's manifest with the most doubtful labels first, which `fedmolar label` can pack.

    Args:
        folder: A finished run, or a hospital's own folder of a study.
        out: A new or empty folder.
        top: How many doubtful cases are marked to be read again, among as many others. By default a tenth.
    """
    refuse_taken(out)
    run = RunData.read(RunFolder(folder.resolve()))
    cases, evidence, task = _cases(run), run.findings.shown, run.info.task
    arm = evidence.roles.leader
    if (arm, run.shown["variant"]) in diverged(run.history):
        raise InputError(f"Training diverged for {arm}, so its scores say nothing about the labels. Run it again.")
    judged = pd.concat(classified(evidence, task, evidence.roles.model_at(arm, site), site) for site in evidence.sites)
    table = (
        cases.merge(judged.drop(columns="label"), "left", "case")
        .drop(columns="case")
        .sort_values("doubt", ascending=False, kind="stable", ignore_index=True)
    )
    top = min(top or math.ceil(len(judged) / 10), len(judged) // 2)
    # Among as many others, so that being shown a case again tells a rater little.
    others = table.index[top : len(judged)].to_series().sample(top, random_state=derive_seed("review") % 2**32)
    table[REREAD] = pd.Series(dict.fromkeys(range(top), "doubtful") | dict.fromkeys(others, "control"), dtype=object)
    table[["label", "likeliest"]] = table[["label", "likeliest"]].map(dict(enumerate(task.classes)).get)
    with holding(out, "review", private=True):
        write_csv(
            file := out / "doubtful.csv",
            table[list(dict.fromkeys(["image", "label", "likeliest", "doubt", REREAD, *table]))],
        )
    say(f"Ranked {len(judged):,} of {len(table):,} cases by the held-out scores of {arm}; wrote {file}.")
    if len(judged) < len(table):
        say("The others were never tested. To rank them all, run the preset exact here, with --set split.fold=all.")
    classes = [] if task == OVERLAP else ["--classes", *task.classes, *["--ordered"] * task.ordered]
    command = shlex.join(["fedmolar", "label", str(file), "--raters", "A,B", "--out", "DIR", *classes])
    say(f"To have the top {top:,} read again, blind and mixed with {top:,} others: {command}")


def _cases(run: RunData) -> pd.DataFrame:
    """Each case as its manifest had it, as far as the run knows."""
    if run.info.released or run.predictions is None or run.split is None or run.split["image"].eq("").any():
        raise InputError(
            f"{run.folder.path} has no single cases to rank. After a study at real sites, each hospital reviews its "
            "own folder, studies/ID; in a simulation, run the preset exact with federation.sharing=cases."
        )
    cases = run.split.drop_duplicates("case").drop(columns=["split", "fold"])
    known = kept_snapshot(run.folder)
    with suppress(InputError, OSError):  # A run keeps only its own columns. The manifest has all, if it is unchanged.
        manifests = [*map(Path, read_json(run.folder.manifests_file))] or [run.folder.cohort_file]
        now = read_data(manifests, run.info.settings)
        known = now if now.data_hash == run.info.data_hash else known
    if known:
        cases = known.cases.assign(case=case_ids(known.cases)).drop(columns=["likeliest", "doubt"], errors="ignore")
    if (roots := f"image_{ROOTS}") in cases:  # The run did not use them, so they are still relative to their manifest.
        homes = (max(manifests, key=lambda one: len(commonpath([one.parent, image]))) for image in cases["image"])
        cases[roots] = [path and home.parent / path for home, path in zip(homes, cases[roots], strict=True)]
    if run.info.view != WIDE and f"image_{WIDE}" in cases:  # The wide view is the one to show a person.
        cases = cases.drop(columns="crop_recipe").rename(columns={"image": f"image_{run.info.view}"})
        cases.columns = cases.columns.str.replace(f"^({OF_ONE_VIEW})_{WIDE}$", r"\1", regex=True)
    return cases.assign(image=[run.folder.path / image for image in cases["image"]])
