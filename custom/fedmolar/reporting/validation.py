"""What a validation's folder has beyond a run's: each case's decision, recalibrated copies, and validation.json."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy.special import softmax

from fedmolar.data.images.appearance import Appearance, pool, traits_of
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import read_image
from fedmolar.models.model_file import ModelInfo
from fedmolar.models.tensor_files import load_arrays, save_arrays
from fedmolar.reporting.methods import network_name
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.runs.model_files import read_model_info
from fedmolar_analysis.evidence.protocol import OperatingPoint, out_of_fold_point
from fedmolar_analysis.files import write_csv, write_json
from fedmolar_analysis.render.wording import count, listing

_COPIES = "recalibrated"
_RECORDED = {
    "format",
    "models",
    "started",
    "versions",
    "data_hash",
    "classes",
    "phantoms",
    "sites",
    "notes",
    "warnings",
    "cautions",
}


def finish_validation(folder: RunFolder, info: RunInfo) -> None:
    """Add a validation's own files to its assembled `folder`, and to `info` its cautions on unlike images."""
    run = RunData.read(folder)
    traits = _traits(run)
    # Leaving such images out would flatter a model, and could leave nothing of the very site that is in doubt.
    for model in info.models:
        known = model.info.appearance
        if known and len(traits) and (unlike := int((known.strangeness(traits) > 1).sum())):
            caution = (
                f"Images unlike those that {model.name} knows: {unlike:,} of {len(traits):,}. `fedmolar predict` makes "
                "no decision on these. Here they count like the rest, by the model's threshold."
            )
            info.cautions = list(dict.fromkeys([*info.cautions, caution]))
    if run.predictions is not None and run.split is not None:
        _write_copies(run, traits)
        table = run.predictions.drop(columns=list(run.shown)).merge(run.split[["case", "image"]], on="case")
        parts = [_with_decisions(run, str(model), rows) for model, rows in table.groupby("model", sort=False)]
        write_csv(folder.path / "predictions.csv", pd.concat(parts).astype({"decision": "Int64"}))
    folder.write_info(info)
    write_json(folder.validation_file, info.model_dump(mode="json", include=_RECORDED))


def _traits(run: RunData) -> np.ndarray:
    """A row for each image, or none if the images are at other sites."""
    names = () if run.split is None or run.split["image"].eq("").any() else run.split["image"]
    return np.array([traits_of(to_bytes(read_image(run.folder.path / name), robust=True)) for name in names])


def _with_decisions(run: RunData, model: str, rows: pd.DataFrame) -> pd.DataFrame:
    evidence, task = run.findings.example, run.info.task
    if not task.binary:
        chances = softmax(rows[task.columns("logit")].to_numpy(), axis=1)
        return rows.assign(**dict(zip(task.columns("probability"), chances.T, strict=True)), decision=chances.argmax(1))
    called = (
        pd.NA if (threshold := evidence.threshold(model).value) is None else (rows["logit"] >= threshold).astype(int)
    )
    return rows.assign(probability=evidence.probabilities(model, rows["logit"].to_numpy()), decision=called)


def _write_copies(run: RunData, traits: np.ndarray) -> None:
    """A model that cannot be calibrated on these cases gets none."""
    evidence = run.findings.example
    note = (
        f"Its threshold and calibration were fitted again on the {count(evidence.sample('test').cases, 'case')} of a "
        f"validation at {listing(evidence.sites)}, and have not been tested on any others."
    )
    # Otherwise a copy would refuse the very images that it was fitted for.
    appearance = pool([Appearance.of(traits)]) if len(traits) else None
    for model in run.info.models:
        if (point := out_of_fold_point([evidence], model.name, evidence.sites)).slope is not None:
            changes = {
                "note": note,
                "recalibrated_on": tuple(site.data_hash for site in run.info.sites.values()),
                "appearance": appearance or model.info.appearance,
            }
            copy = ModelInfo(**model.info.model_dump(exclude={"format", "at_home"}) | asdict(point) | changes)
            save_arrays(
                run.folder.path / _COPIES / model.file_name,
                load_arrays(run.folder.models / model.file_name),
                copy.model_dump(mode="json"),
            )


def copies_of(run: RunData) -> dict[str, tuple[str, OperatingPoint]] | None:
    """Return the file and operating point of each model's copy in a `run`, or None if it has no single cases."""
    if run.predictions is None:
        return None
    copies = {}
    for model in run.info.models:
        if (run.folder.path / (file := f"{_COPIES}/{model.file_name}")).exists():
            copy = read_model_info(run.folder.path / file)
            copies[model.name] = file, OperatingPoint(copy.threshold, copy.slope, copy.intercept)
    return copies


def models_table(info: RunInfo) -> pd.DataFrame:
    """Return a row on the file of each model in the validation that `info` describes."""
    return pd.DataFrame(
        {
            "model": model.name,
            "made_as": model.info.file_name,
            "network": network_name(model.info.architecture),
            "trained_at": listing(dict.fromkeys(use.site for use in origin.sites))
            if (origin := model.info.origin)
            else "",
            "crop_recipe": model.info.crop_recipe,
            "threshold_probability": model.info.threshold_probability,
            "weights_sha256": model.weights_hash,
        }
        for model in info.models
    )
