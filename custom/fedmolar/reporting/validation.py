"""The folder of a validation: its predictions, tables, figures and report, and a recalibrated copy of each model."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedmolar.data.images.appearance import Appearance, pool, traits_of
from fedmolar.data.images.reading import read_image
from fedmolar.data.images.scaling import to_bytes
from fedmolar.models.model_file import ModelInfo
from fedmolar.models.tensor_files import load_arrays, save_arrays
from fedmolar.protocol.validation import FrozenModel
from fedmolar.reporting.cohort import reference_standard_of
from fedmolar.reporting.context import LABEL_IS_OVERLAP, NOT_A_DEVICE, PHANTOMS, data_section
from fedmolar.reporting.pictures import gradcam_section, no_pictures
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import FORMAT, RunFolder, RunInfo
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.evidence.frozen import Decision, Frozen
from fedmolar_analysis.evidence.summaries import parse_shared
from fedmolar_analysis.files import write_csv, write_json
from fedmolar_analysis.render.document import Block, Bullets, Figure, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import count, listing, probability_text
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.sections.checklist import with_back_matter
from fedmolar_analysis.sections.sites import sharing_section
from fedmolar_analysis.sections.statement import statistical_limits, statistics_paragraph
from fedmolar_analysis.sections.validation import recalibration_section, validation_answer, validation_results
from fedmolar_analysis.stats.calibration import Platt

_COPIES = "recalibrated"
_RECORDED = {"started", "versions", "data_hash", "classes", "phantoms", "sites", "notes", "warnings", "cautions"}


@dataclass(frozen=True, eq=False)
class ValidationData(RunData):
    """A validation read as a run in which nothing trained, so that a run's sections can show it."""

    frozen_models: Sequence[FrozenModel] = ()

    @cached_property
    def evidence(self) -> Frozen:
        (scored,) = self.read_trainings()
        return Frozen(scored, {model.name: _decision(model) for model in self.frozen_models})

    @cached_property
    def findings(self) -> Findings:
        return Findings([self.evidence], self.info.classes)


def _decision(model: FrozenModel) -> Decision:
    slope, intercept = model.info.slope, model.info.intercept
    if slope is None or intercept is None:
        return Decision(model.threshold, Platt(note="the model has no calibration"))
    return Decision(model.threshold, Platt(slope, intercept))


def write_validation(
    out: RunFolder,
    info: RunInfo,
    files: Mapping[Path, FrozenModel],
    *,
    split: pd.DataFrame | None = None,
    predictions: pd.DataFrame | None = None,
    shared: dict[str, Any] | None = None,
    allow_imports: Collection[str] = (),
    device: str = "cpu",
) -> None:
    """From the cases in `split` with their `predictions`, or else from what the sites `shared`."""
    models, sent = list(files.values()), None if shared is None else parse_shared(shared)
    traits = _traits(split)
    info.cautions.extend(_unlike_cautions(models, traits))
    untrained = dict.fromkeys(("history", "updates", "similarity", "models"))
    data = ValidationData(
        out, info, predictions, split, sent, **untrained, declared=info.settings, frozen_models=models
    )
    evidence, findings = data.evidence, data.findings
    if predictions is None or split is None:
        write_json(out.path / "shared.json", shared)
    else:
        write_csv(out.path / "predictions.csv", _with_decisions(predictions, split, evidence))
    refitted = evidence.refitted()
    copies = _write_copies(refitted, files, info, traits, out.path) if refitted else {}
    gradcam = no_pictures("pictures were switched off.")
    if info.settings.analysis.pictures:
        as_scored = {"site": None, **evidence.key}
        described = {
            path: model.info.model_copy(update={"model": model.name, **as_scored}) for path, model in files.items()
        }
        gradcam = gradcam_section(data, described, allow_imports, device)
    has_pictures = any(isinstance(block, Figure) for block in gradcam.blocks)
    answer = validation_answer(evidence, {model.name: model.info.at_home for model in models}, info.classes)
    sections = [
        Section("Answer", [*_notices(info, has_pictures), *answer]),
        _models_section(models),
        data_section(data),
        reference_standard_of(data),
        *([] if sent is None else [sharing_section(sent, evidence)]),
        *validation_results(findings),
        gradcam,
        recalibration_section(refitted, copies),
        Section("Methods", [statistics_paragraph(findings), Paragraph(_provenance(info), kind="note")]),
        Section("Limits", [Bullets([*statistical_limits(findings), *_limits(info)])]),
    ]
    pictures = "The pictures are of phantoms" if info.phantoms else "Holds pictures of patients"
    facts = [f"{info.classes[1]} against {info.classes[0]}", info.started[:10]]
    title = f"Validation of {models[0].name if len(models) == 1 else count(len(models), 'model')}"
    write_report(
        with_back_matter(sections),
        out.path,
        title,
        " · ".join(facts),
        pictures if has_pictures else "No pictures of patients",
    )
    record = {"format": FORMAT, "models": [model.model_dump(mode="json") for model in models]}
    write_json(out.validation_file, record | info.model_dump(mode="json", include=_RECORDED))


def _traits(split: pd.DataFrame | None) -> np.ndarray | None:
    """A row for each image, unless the images are at other sites."""
    if split is None or split["image"].eq("").any():
        return None
    return np.stack([traits_of(to_bytes(read_image(Path(image)), robust=True)) for image in split["image"]])


def _unlike_cautions(models: Sequence[FrozenModel], traits: np.ndarray | None) -> Iterator[str]:
    """Leaving such images out would flatter a model, and could leave nothing of the very site that is in doubt."""
    for model in models:
        if traits is None or not model.info.appearance:
            continue
        if unlike := int((model.info.appearance.strangeness(traits) > 1).sum()):
            yield (
                f"Images unlike those that {model.name} knows: {unlike:,} of {len(traits):,}. `fedmolar predict` makes "
                "no decision on these. Here they count like the rest, by the model's threshold."
            )


def _with_decisions(predictions: pd.DataFrame, split: pd.DataFrame, evidence: Frozen) -> pd.DataFrame:
    table = predictions.drop(columns=list(evidence.key)).merge(split[["case", "image"]], on="case")
    parts = []
    for model, rows in table.groupby("model", sort=False):
        logits, threshold = rows["logit"], evidence.threshold(str(model)).value
        called = pd.NA if threshold is None else (logits >= threshold).astype(int)
        parts.append(rows.assign(probability=evidence.probabilities(str(model), logits.to_numpy()), decision=called))
    return pd.concat(parts).astype({"decision": "Int64"})


def _write_copies(
    refitted: Frozen, files: Mapping[Path, FrozenModel], info: RunInfo, traits: np.ndarray | None, folder: Path
) -> dict[str, str]:
    """Returns the name of each copy, by model. A model that cannot be calibrated on these cases gets none."""
    note = (
        f"Its threshold and calibration were fitted again on the {count(refitted.sample('test').cases, 'case')} of a "
        f"validation at {listing(refitted.sites)}, and have not been tested on any others."
    )
    # Otherwise a copy would refuse the very images that it was fitted for.
    appearance = None if traits is None else pool([Appearance.of(traits)])
    copies = {}
    for path, model in files.items():
        threshold, platt = refitted.decisions[model.name]
        if platt.slope is not None:
            changes = {"threshold": threshold, "slope": platt.slope, "intercept": platt.intercept, "note": note}
            hashes = tuple(site.data_hash for site in info.sites.values())
            copy = model.info.model_dump(exclude={"format", "at_home"}) | changes | {"recalibrated_on": hashes}
            copy["appearance"] = appearance or model.info.appearance
            copies[model.name] = f"{_COPIES}/{model.file_name}"
            save_arrays(folder / copies[model.name], load_arrays(path), ModelInfo(**copy).model_dump(mode="json"))
    return copies


def _notices(info: RunInfo, has_pictures: bool) -> list[Block]:
    notices = [PHANTOMS] if info.phantoms else []
    if has_pictures and not info.phantoms:
        notices.append(
            "The file report.html and the figures folder hold pictures of patients. For one to share, validate with "
            "--set analysis.pictures=false."
        )
    if info.warnings:
        notices.append(f"The data checks gave {count(len(info.warnings), 'warning')}; see Data.")
    return [Paragraph(text, kind="warning") for text in (*info.cautions, " ".join(notices)) if text]


def _models_section(models: Sequence[FrozenModel]) -> Section:
    table = pd.DataFrame(
        {
            "model": model.name,
            "made_as": model.info.file_name,
            "network": model.info.architecture,
            "trained_at": listing(dict.fromkeys(use.site for use in model.info.origin.sites))
            if model.info.origin
            else "",
            "crop_recipe": model.info.crop_recipe,
            "threshold_probability": model.info.threshold_probability,
            "weights_sha256": model.weights_hash,
        }
        for model in models
    )
    shown = table.drop(columns=["threshold_probability", "weights_sha256"])
    shown = shown.rename(columns=lambda name: name.replace("_", " ").capitalize())
    shown["Threshold"] = ["" if pd.isna(value) else probability_text(value) for value in table["threshold_probability"]]
    caption = "What each model's file says of it. A case is called positive when its probability reaches the threshold."
    return Section("Models", [ReportTable(table, "models", caption, shown)])


def _provenance(info: RunInfo) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in info.versions.items())
    return f"Started {info.started}, with {versions}. validation.json has the hashes of the data and the models."


def _limits(info: RunInfo) -> list[str]:
    limits = [
        "Patients were not matched with those of a model's own study: another image of the same person goes unnoticed.",
        "The labels are taken to mean what they meant in a model's own study. A difference from the figures at home "
        "can come from the patients, the images or the labelling, and these results do not tell which.",
    ]
    return [*limits, *([LABEL_IS_OVERLAP] if info.classes == MOLAR_CLASSES else []), NOT_A_DEVICE]
