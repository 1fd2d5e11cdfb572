"""The last step of every study, wherever it ran: assemble the run folder, build its report, and mark it complete."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable, Collection
from importlib import import_module
from pathlib import Path

import pandas as pd

from fedmolar.imports import slow_imports
from fedmolar.models.model_file import ModelInfo, read_weights, write_model
from fedmolar.runs.assembly import assemble
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import write_text


def import_reporting() -> None:
    """Import the report's libraries, which takes seconds, while there is nothing else to do."""
    with slow_imports():
        import_module("fedmolar.reporting.build")


def complete_run(
    source: RunFolder,
    target: RunFolder,
    info: RunInfo,
    split: pd.DataFrame | None = None,
    allow_imports: Collection[str] = (),
    pictures: bool | None = None,
    device: str | None = None,
    train: Callable[[str, Settings], RunFolder] | None = None,
    model: ModelInfo | None = None,
) -> None:
    """Assemble a run's or a validation's folder, build its report, and mark it complete.

    Args:
        source: Where the job left its records.
        target: The folder to fill, which may be the same.
        info: Its run.json.
        split: Each fold's cases with all the manifest's columns, where the manifest is on this machine.
        allow_imports: The networks, given by import path, that may load for heat maps.
        pictures: Whether to make heat maps, in place of `analysis.pictures`.
        device: Where to make them.
        train: For `write_model_to_use`, where the features are on this machine.
        model: At a hospital, the study's model to use, with the threshold that all sites' cases gave it.
    """
    from fedmolar.reporting.build import build_report
    from fedmolar.reporting.cohort import keep_cohort
    from fedmolar.reporting.model_card import untested_model_card
    from fedmolar.reporting.model_to_use import write_model_to_use
    from fedmolar.reporting.validation import finish_validation

    started = time.monotonic()
    target.write_info(info)
    assemble(source, target, info, split)
    if source != target and source.tensorboard.exists():
        shutil.copytree(source.tensorboard, target.tensorboard, dirs_exist_ok=True)
    if split is not None:
        keep_cohort(target, info, split)
    if info.models:
        finish_validation(target, info)
    elif model:
        write_model(target.model_file, read_weights(target.models / model.file_name), model)
    elif (model := write_model_to_use(target, train)) and not info.settings.split.holds_out:
        write_text(target.card_file, untested_model_card(info, model))
    if info.settings.split.holds_out:
        build_report(target.path, pictures, allow_imports=allow_imports, device=device)
    info.seconds["report"] = time.monotonic() - started
    info.status = "complete"
    target.write_info(info)


def preview(source: RunFolder, info: RunInfo) -> tuple[str, ModelInfo | None]:
    """Return the result in words and the model to use, as `complete_run` will find them in `source` and `info`."""
    from fedmolar.reporting.model_to_use import write_model_to_use
    from fedmolar.reporting.run_data import RunData
    from fedmolar_analysis.render.wording import sentences
    from fedmolar_analysis.sections.answer import aucs_in_prose, calls_in_prose, claims, conclusion

    with tempfile.TemporaryDirectory(dir=source.work) as scratch:
        run = RunFolder(Path(scratch))
        run.write_info(info)
        assemble(source, run, info)
        findings = RunData.read(run).findings
        words = sentences(
            aucs_in_prose(findings), calls_in_prose(findings), claims(findings) and conclusion(findings, ())
        )
        return words, None if info.models else write_model_to_use(run)
