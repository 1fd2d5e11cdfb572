"""Heat maps of a run's test cases: the only evidence of a report that needs images and models."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import torch

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.model_file import ModelInfo, read_weights
from fedmolar.models.tensor_files import DamagedFile, load_arrays
from fedmolar.progress import counted, warn
from fedmolar.protocol.tasks import encoder_id
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.model_files import load_model
from fedmolar.runs.records import features_file
from fedmolar.runs.tables import case_place
from fedmolar.settings.schema import ImageSettings
from fedmolar.training.hardware import choose_device
from fedmolar.training.scoring import BATCH_SIZE, features
from fedmolar_analysis.evidence.samples import CaseSample
from fedmolar_analysis.gradcam import as_heat, grad_cam, heat_in_boxes, randomised, rank_correlations
from fedmolar_analysis.plots.heatmaps import Tile
from fedmolar_analysis.render.wording import count, listing, sentences
from fedmolar_analysis.results.labels import classified
from fedmolar_analysis.sections.heat_maps import EXAMPLES, KINDS, Explanation, HeatMaps, Kind

_MOST_CASES = 1000
_RANDOMISED_CASES = 32
_LARGEST_TILE = 128
_BOX = ["roi_left", "roi_top", "roi_right", "roi_bottom"]


def heat_maps_of(
    run: RunData, files: Mapping[Path, ModelInfo], allow_imports: Collection[str], device: str | None = None
) -> HeatMaps:
    """Return the maps of the shown training's models. Whatever goes wrong, such as a full GPU, costs only these.

    Args:
        run: It lists the test images.
        files: Its model files.
        allow_imports: The networks, given by import path, that may load.
        device: Where to make the maps. By default the run's own choice, if this machine has it.
    """
    files = {path: info for path, info in files.items() if run.shown.items() <= info.model_dump().items()}
    test = run.findings.example.endpoints[0].sample("test").per_case
    if test is None or run.split is None or not run.split["image"].any():
        return HeatMaps({}, "The images stayed at their sites.")
    names = {info.architecture for info in files.values()}
    if code := sorted(name for name in names if is_import_path(name) and name not in allow_imports):
        return HeatMaps({}, f"They need the code {code[0]}. If you trust it, name it with --allow-import.")
    device = device or ("cpu" if run.info.settings.run.device == "cpu" else "auto")
    try:
        return _heat_maps(run, test, files, str(choose_device(device)) if device in ("auto", "cuda") else device)
    except Exception as error:
        warn(f"The report has no heat maps: {type(error).__name__}: {error}")  # The text may name a file.
        return HeatMaps({}, f"Making them failed on the device {device}, with a {type(error).__name__}.")


def _heat_maps(run: RunData, test: CaseSample, files: Mapping[Path, ModelInfo], device: str) -> HeatMaps:
    training, found = run.findings.example, {}
    by_settings: dict[ImageSettings, _Images] = {}  # A validation's models need not prepare images alike.
    for model in counted("Heat maps of each model", training.roles.models):
        if own := {info.site: path for path, info in files.items() if info.model == model}:
            settings = files[next(iter(own.values()))].image
            images = by_settings[settings] = by_settings.get(settings) or _Images(run, test, settings)
            if not len(images.cases):
                return HeatMaps({}, "The test images are no longer where the run found them, or cannot be read.")
            if explanation := _explain(images, own, _calls(run, test, model)[images.cases.index], files, device):
                found[model] = explanation
    if not found:
        return HeatMaps({}, "The run has no readable file of a model with test scores.")
    lost = min(test.cases, _MOST_CASES) - len(images.cases)
    unset = [model for model in found if training.threshold(model).value is None and run.info.task.binary]
    absent = [model for model in training.roles.models if model not in found]
    remarks = sentences(
        test.cases > _MOST_CASES and f"The maps cover a random {_MOST_CASES:,} of the {test.cases:,} test cases.",
        lost and f"{count(lost, 'test image')} could not be read and had to be left out.",
        run.findings.best and f"The models are those of {training.name}.",
        unset and f"With no threshold, {listing(unset)} decided at a probability of 0.5.",
        absent and f"There is no model file for {listing(absent)}.",
    )
    removal = shlex.join(["fedmolar", "report", str(run.folder.path.resolve()), "--no-pictures"])
    return HeatMaps(found, remarks, run.info.phantoms, removal)


def _calls(run: RunData, test: CaseSample, model: str) -> np.ndarray:
    """The class that the model decides for in each test case, or -1 where it gave no score."""
    training, task, scores = run.findings.example, run.info.task, test.scores[model]
    if task.binary:
        return np.where(np.isnan(scores), -1, scores >= (training.threshold(model).value or 0))
    return classified(training, task, model)["likeliest"].reindex(test.table.index, fill_value=-1).to_numpy(int)


class _Images:
    """The readable test images in a seeded random order, so that the first of any kind are a fair sample of it.

    `cases` has a row for each, whose index is its place among the test cases. Heads on one encoder share its features,
    and networks of one design are held against the same draw of random weights.
    """

    def __init__(self, run: RunData, test: CaseSample, settings: ImageSettings) -> None:
        assert run.split is not None
        chosen = np.random.default_rng(0).permutation(test.cases)[:_MOST_CASES]
        listed = run.split[run.split["fold"] == run.shown["fold"]].reindex(columns=["case", "site", "image", *_BOX])
        cases = (
            test.table[["case", "site", "_patient"]]
            .assign(label=test.classes)
            .iloc[chosen]
            .merge(listed, "left")
            .set_axis(chosen)
        )
        images = {}
        for place, name in counted("Reading images for heat maps", list(cases["image"].fillna("").items())):
            with suppress(InputError):
                images[place] = preprocess(read_image(run.folder.path / name), settings)
        self.cases, self.pixels = cases.loc[list(images)], np.array(list(images.values()))
        self.side = min(settings.size, _LARGEST_TILE)
        self.boxes = boxes = np.array(self.cases[_BOX].apply(pd.to_numeric, errors="coerce"), float).reshape(-1, 4)
        boxes[~((boxes >= 0) & (boxes <= 1)).all(axis=1) | (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)] = np.nan
        self._run, self._probes = run, dict[str, tuple[LinearProbe, torch.Tensor]]()
        self._randomised: dict[str, Backbone] = {}

    def maps(
        self, path: Path, info: ModelInfo, device: str, rows: np.ndarray, units: np.ndarray
    ) -> tuple[Backbone, np.ndarray, np.ndarray]:
        """A file's network, its maps of the `units` for the images in `rows`, and the first few with random weights."""
        few = slice(_RANDOMISED_CASES)
        if info.design and info.design.layer is not None:
            probe, seen = self._probe(path, info, info.design, device)
            example, chosen = probe.prepare(self.pixels[:1]), (range(len(rows)), units.tolist())
            learned, chance = (
                as_heat(probe.placed(head.contributions(seen[rows]), example)[chosen], (self.side, self.side))
                for head in (probe.head, probe.head.randomised())
            )
            return probe, learned, chance[few]
        network = load_model(path, info.architecture, device).network
        if (design := repr(info.design)) not in self._randomised:
            self._randomised[design] = randomised(network)
        chance = self._grad_cam(self._randomised[design], rows[few], units[few])
        return network, self._grad_cam(network, rows, units), chance

    def _probe(
        self, path: Path, info: ModelInfo, design: Architecture, device: str
    ) -> tuple[LinearProbe, torch.Tensor]:
        """The file's head on its encoder, which is built once, and the images' features: the run's, if it kept them."""
        weights, run = read_weights(path), self._run.info
        if (encoder := encoder_id(design, weights)) not in self._probes:
            probe = cast(LinearProbe, load_model(path, info.architecture, device).network)
            folder = Path(run.settings.run.cache or self._run.folder.features)
            try:
                kept = {
                    site: load_arrays(features_file(folder, encoder, info.image, own.data_hash))["features"]
                    for site, own in run.sites.items()
                }
                seen = np.array(
                    [kept[site][case_place(case)] for site, case in self.cases[["site", "case"]].to_numpy()]
                )
            except (OSError, DamagedFile):
                seen = features(probe, self.pixels)
            self._probes[encoder] = probe, torch.from_numpy(seen).to(device)
        head = self._probes[encoder][0].head
        head.load_state_dict({name: torch.tensor(weights[f"head.{name}"]) for name in head.state_dict()})
        return self._probes[encoder]

    def _grad_cam(self, network: Backbone, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        batches = (slice(start, start + BATCH_SIZE) for start in range(0, len(rows), BATCH_SIZE))
        maps = (grad_cam(network, network.prepare(self.pixels[rows[each]]), units[each]) for each in batches)
        return np.concatenate(list(map(self.shrunk, maps)))

    def shrunk(self, pictures: np.ndarray) -> np.ndarray:
        """Pictures (N, H, W) at the size of a tile."""
        return torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(pictures).float(), self.side).numpy()


def _explain(
    images: _Images, own: Mapping[str | None, Path], calls: np.ndarray, files: Mapping[Path, ModelInfo], device: str
) -> Explanation | None:
    """`own` has a personalised arm's file for each site, by its name."""
    sites, parts = images.cases["site"].to_numpy(), []
    for site, path in own.items():
        scored = (calls >= 0) & (sites == site if site else ~np.isin(sites, list(filter(None, own))))
        if len(rows := np.flatnonzero(scored)):
            network, heat, chance = images.maps(path, files[path], device, rows, calls[rows])
            checked = slice(-(-_RANDOMISED_CASES // len(own)))
            parts.append((rows, heat, rows[checked], heat[checked], chance[checked]))
    if not parts:
        return None
    rows, heat, checked_rows, learned, chance = map(np.concatenate, zip(*parts, strict=True))
    boxes, labels = images.boxes[rows], images.cases["label"].to_numpy()[rows]
    share, correlation = pd.Series(heat_in_boxes(heat, boxes)), pd.Series(rank_correlations(learned, chance))
    checks = {
        "flat_maps": int(np.sum(heat.max(axis=(1, 2)) == 0)),
        "heat_in_region": share.mean(),
        "region_area": pd.Series(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))[share.notna()].mean(),
        "heat_in_region_randomised": pd.Series(heat_in_boxes(chance, images.boxes[checked_rows])).mean(),
        "correlation_with_randomised": correlation.mean(),
        "randomised_maps": int(correlation.count()),
    }
    members = {name: (labels == truth) & (calls[rows] == call) for name, (truth, call) in KINDS.items()}
    if not files[path].task.binary:
        members = {"Right call": labels == calls[rows], "Wrong call": labels != calls[rows]}
    kinds = {name: _kind(images, rows[each], heat[each]) for name, each in members.items()}
    return Explanation(_method(network, images.pixels[:1]), kinds, checks)


def _kind(images: _Images, rows: np.ndarray, heat: np.ndarray) -> Kind:
    if not len(rows):
        return Kind(0, 0, Tile(text="N=0"), [])
    first, total = np.argsort(rows)[:EXAMPLES], heat.sum(axis=0)
    mean, *pictures = images.shrunk(np.stack([images.pixels[rows].mean(axis=0), *images.pixels[rows[first]]])) / 255
    examples = [
        Tile(image, own, "" if own.any() else "no heat") for image, own in zip(pictures, heat[first], strict=True)
    ]
    patients = images.cases["_patient"].iloc[rows].nunique()
    return Kind(len(rows), patients, Tile(mean, total / (total.max() or 1), f"N={len(rows)}"), examples)


def _method(network: Backbone, example: np.ndarray) -> str:
    """A linear head's maps are exact shares of its score, which a paper must not call Grad-CAM."""
    if isinstance(network, LinearProbe):
        grid = network.head.grid
        return f"what each of {grid} × {grid} cells adds to the linear head's score, against the mean training image"
    return f"Grad-CAM (Selvaraju et al., 2017) on the layer {network.explained_layer(network.prepare(example))}"
