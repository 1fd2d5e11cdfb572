"""The report's Grad-CAM section (the paper's Figures 6 and 7), the only one that needs images and models."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.errors import InputError
from fedmolar.models.backbone import Backbone
from fedmolar.models.model_file import ModelInfo, load_model
from fedmolar.phases import counted
from fedmolar.reporting.explanations import (
    EXAMPLES,
    KINDS,
    RANDOMISED_CASES,
    CasesToExplain,
    Explanation,
    Kind,
    MapMaker,
    Subject,
    explain,
)
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.kept_maps import read_maps
from fedmolar.settings.image import ImageSettings
from fedmolar.training.hardware import choose_device
from fedmolar_analysis.evidence.cases import CaseSample
from fedmolar_analysis.evidence.protocol import TrainingEvidence
from fedmolar_analysis.plots.heatmaps import Tile, mosaic
from fedmolar_analysis.plots.parts import pages
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import count, listing, number, percent
from fedmolar_analysis.stats.estimates import notes

TITLE = "Grad-CAM"
MOST_CASES = 1000
_BOX = ["roi_left", "roi_top", "roi_right", "roi_bottom"]


def no_pictures(reason: str) -> Section:
    return Section(TITLE, [Paragraph(f"There is no Grad-CAM: {reason}")])


def gradcam_section(
    run: RunData, files: Mapping[Path, ModelInfo], allow_imports: Collection[str], device: str | None = None
) -> Section:
    """Whatever goes wrong, such as a full GPU, costs the report this section alone."""
    if device is None:  # The run may have trained on another machine, with other GPUs.
        device = "cpu" if run.info.settings.run.device == "cpu" else "auto"
    try:
        if device in ("auto", "cuda"):
            device = str(choose_device(device, warn=lambda _: None))  # Whatever trained or scored has said it.
        return _section(run, files, allow_imports, device)
    except InputError as error:
        return no_pictures(str(error))
    except Exception as error:
        logging.getLogger(__name__).warning("Grad-CAM failed", exc_info=True)
        return no_pictures(f"it failed on the device {device}, with {type(error).__name__}: {error}")


def _section(run: RunData, files: Mapping[Path, ModelInfo], allow_imports: Collection[str], device: str) -> Section:
    training = run.findings.example
    files = {path: info for path, info in files.items() if run.shown.items() <= info.model_dump().items()}
    if (test := training.sample("test").per_case) is None or run.split is None or not run.split["image"].any():
        return no_pictures("the images stayed at their sites.")
    if not files:
        return no_pictures("the run folder has no readable model files.")
    alike: dict[tuple[object, ...], dict[Path, ModelInfo]] = {}  # A validation's models need not share a network.
    for path, info in files.items():
        alike.setdefault((info.image, info.architecture, info.design), {})[path] = info
    found: dict[str, Explanation] = {}
    for group in alike.values():
        rows, cases, remarks = _read_cases(run, test, next(iter(group.values())).image)
        if not len(rows):
            return no_pictures("the test images are no longer where split.csv says, or cannot be read.")
        found |= _explain_models(run.folder, training, test, group, allow_imports, device, rows, cases)
    if not found:
        return no_pictures("none of the model files belongs to a model with test scores.")
    if run.findings.best:
        remarks.append(f"The models are those of {training.name}.")
    if unset := [model for model in found if training.threshold(model).value is None]:
        remarks.append(f"With no threshold, {listing(unset)} decided at a probability of 0.5.")
    if absent := [model for model in training.roles.models if model not in found]:
        remarks.append(f"There is no model file for {listing(absent)}.")
    text = (
        f"Each map shows {listing(dict.fromkeys(each.method for each in found.values()))}. It explains the class that "
        "the model called at its threshold, and shows where a model looked, not that it was right to."
    )
    # A linear head's maps are exact shares of its score, which a paper must not call Grad-CAM.
    title = TITLE if all(each.method.startswith(TITLE) for each in found.values()) else "Heat maps"
    if title != TITLE:
        text += " A cell's features can draw on the whole image, so heat places the evidence only roughly."
    return Section(title, [Paragraph(" ".join([text, *remarks])), *_figures(found), _checks(found, cases)])


def _read_cases(
    run: RunData, test: CaseSample, settings: ImageSettings
) -> tuple[np.ndarray, CasesToExplain, list[str]]:
    """The rows of `test` that have an image, those images, and what was left out."""
    chosen = np.random.default_rng(0).permutation(test.cases)[:MOST_CASES]
    listed = run.split[run.split["fold"] == run.shown["fold"]]  # type: ignore[index]
    described = test.table.iloc[chosen][["case", "site"]].merge(listed, "left", ["case", "site"])
    images = {}
    for place, name in enumerate(counted("Reading images for Grad-CAM", described["image"].fillna(""))):
        try:
            images[place] = preprocess(read_image(run.folder.path / name), settings)
        except InputError:
            continue
    boxes = described.reindex(columns=_BOX).apply(pd.to_numeric, errors="coerce").to_numpy(float)[list(images)]
    boxes[~((boxes >= 0) & (boxes <= 1)).all(axis=1) | (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)] = np.nan
    remarks = []
    if test.cases > MOST_CASES:
        remarks.append(f"The maps cover a random {MOST_CASES:,} of the {test.cases:,} test cases.")
    if lost := len(chosen) - len(images):
        remarks.append(f"{count(lost, 'test image')} could not be read and had to be left out.")
    rows = chosen[list(images)]
    return rows, CasesToExplain(np.array(list(images.values())), test.labels[rows], boxes), remarks


def _explain_models(
    folder: RunFolder,
    training: TrainingEvidence,
    test: CaseSample,
    files: Mapping[Path, ModelInfo],
    allow_imports: Collection[str],
    device: str,
    rows: np.ndarray,
    cases: CasesToExplain,
) -> dict[str, Explanation]:
    found, maker, sites = {}, MapMaker(cases.images), test.table["site"].to_numpy()[rows]
    for model in counted("Grad-CAM of each model", training.roles.models):
        scores, subjects = test.scores[model][rows], {}
        own = {info.site: path for path, info in files.items() if info.model == model}
        for site, path in own.items():
            # A personalised arm has a file for each site, and perhaps one for sites that never trained.
            scored = ~np.isnan(scores) & (sites == site if site else ~np.isin(sites, list(filter(None, own))))
            if scored.any():
                load = partial(_load, path, files[path].architecture, allow_imports, device)
                subjects[Subject(load, read_maps(folder, files[path]))] = np.flatnonzero(scored)
        if subjects:
            threshold = training.threshold(model).value or 0.0
            found[model] = explain(subjects, cases, (scores >= threshold).astype(int), maker)
    return found


def _load(path: Path, architecture: str, allow_imports: Collection[str], device: str) -> Backbone:
    return load_model(path, architecture if architecture in allow_imports else None, device).network


def _figures(found: Mapping[str, Explanation]) -> list[Block]:
    examples = "Two test cases of each kind for each model, picked at random. Each map is scaled to its own peak."
    means = "The mean map of each kind over its mean image, scaled to its own peak. N is the number of test cases."
    blocks: list[Block] = []
    for name, caption, tiles_of in (("examples", examples, _example_tiles), ("means", means, _mean_tile)):
        for suffix, models in pages(list(found), 11):
            rows = {
                model: [tile for kind in found[model].kinds.values() for tile in tiles_of(kind)] for model in models
            }
            headings = [kind.replace(" ", "\n") if name == "means" else kind for kind in KINDS]
            blocks.append(Figure(mosaic(rows, headings), f"gradcam-{name}{suffix}", caption, of_patients=True))
    return blocks


def _example_tiles(kind: Kind) -> list[Tile]:
    tiles = [Tile(image, heat, "" if heat.any() else "no heat") for _, image, heat in kind.examples]
    return tiles + [Tile(text=f"N={kind.count}")] * (EXAMPLES - len(tiles))


def _mean_tile(kind: Kind) -> list[Tile]:
    if not kind.count:
        return [Tile(text="N=0")]
    heat = np.asarray(kind.heat_sum)
    return [Tile(np.asarray(kind.image_sum) / kind.count, heat / (heat.max() or 1), f"N={kind.count}")]


def _checks(found: Mapping[str, Explanation], cases: CasesToExplain) -> ReportTable:
    areas = pd.Series(np.prod(cases.boxes[:, 2:] - cases.boxes[:, :2], axis=1))
    table = pd.DataFrame(
        {
            "model": model,
            **{name.lower().replace(" ", "_") + "s": kind.count for name, kind in each.kinds.items()},
            "flat_maps": each.flat,
            "heat_in_region": pd.Series(each.share).mean(),
            "region_area": areas[~np.isnan(each.share)].mean(),
            "heat_in_region_randomised": pd.Series(each.share_randomised).mean(),
            "correlation_with_randomised": pd.Series(each.correlation).mean(),
            "randomised_maps": int(np.sum(~np.isnan(each.correlation))),
            "note": notes(
                "no region of interest is known" if areas.isna().all() else "",
                "no pair of maps had heat to compare" if np.isnan(each.correlation).all() else "",
            ),
        }
        for model, each in found.items()
    )
    shown = {
        **{"Model": table["model"], "Maps with no heat": table["flat_maps"]},
        "Heat in the region": table["heat_in_region"].map(percent),
        "Region's area": table["region_area"].map(percent),
        "Heat in the region, random weights": table["heat_in_region_randomised"].map(percent),
        "Correlation with random weights": table["correlation_with_randomised"].map(lambda value: number(value, 2)),
        **{"Maps compared": table["randomised_maps"], "note": table["note"]},
    }
    even = " Heat spread evenly would put a share in the region of interest equal to its area."
    caption = (
        f"Checks on the maps that have any heat.{even if areas.count() else ''} For up to {RANDOMISED_CASES} cases, "
        "the maps were made again with one draw of random weights (Adebayo et al., 2018): a Spearman correlation near "
        "1 would mean that the maps reflect the image and not what the model learned."
    )
    return ReportTable(table, "gradcam-checks", caption, pd.DataFrame(shown))
