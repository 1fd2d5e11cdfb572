"""A run folder with no training behind it: seeded scores, and phantoms with untrained models for Grad-CAM."""

import numpy as np
import pandas as pd

from fedmolar.dental.classes import OVERLAP
from fedmolar.runs.folder import RunFolder, RunInfo, SiteInfo
from fedmolar.settings.loading import load_settings
from fedmolar_analysis.files import write_csv

SKILL = {"centralized": 1.6, "local": 0.9}


def cases_at(sites, each=60, seed=0):
    """Two molars a patient. The first site has few positives."""
    rng = np.random.default_rng(seed)
    tables = []
    for place, site in enumerate(sites):
        patient = np.arange(each) // 2
        risk = rng.normal(size=each)[patient] + rng.normal(size=each)
        table = {
            "case": [f"{place}-{number}" for number in range(each)],
            "site": site,
            "patient": [f"p{place}-{number}" for number in patient],
            "split": np.array(["train", "validation", "test"])[patient % 3],
            "label": (risk > (0.9 if place == 0 else 0.4)).astype(int),
            "age_group": np.array(["young", "old"])[patient % 2],
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def predictions_for(cases, arms=("local", "centralized", "fedavg"), seed=0, variant="default", fold=0):
    rng = np.random.default_rng(seed + 1)
    held_out = cases[cases["split"] != "train"][["case", "site", "patient", "split", "label"]]
    difficulty = rng.normal(size=len(held_out))
    tables = []
    for arm in arms:
        for model in [f"local:{site}" for site in cases["site"].unique()] if arm == "local" else [arm]:
            noise = 0.7 * difficulty + 0.7 * rng.normal(size=len(held_out))
            logit = 2 * (SKILL.get(arm, 1.4) * (held_out["label"] - 0.5) + noise)
            tables.append(held_out.assign(model=model, variant=variant, fold=fold, seed=seed, logit=logit))
    return pd.concat(tables, ignore_index=True)


def write_run(path, sites=("north", "south"), each=60, overrides=(), images=False, **info):
    settings = load_settings("demo", ["image.size=32", "augment.pad=2", *overrides])
    cases = cases_at(sites, each).assign(image="", fold=0, subclass="")
    predictions = pd.concat([predictions_for(cases, settings.arms, seed) for seed in settings.seeds])
    if images:
        cases = with_images(path, cases)
        _write_models(path, predictions, settings)
    write_csv(path / "split.csv", cases)
    write_csv(path / "predictions.csv", predictions)
    write_csv(path / "training/history.csv", _history(predictions, sites))
    RunFolder(path).write_info(RunInfo(settings=settings, sites={site: SiteInfo() for site in sites}, **info))
    return path


def _history(predictions, sites):
    rng, rows = np.random.default_rng(0), []
    for key in predictions[["model", "variant", "fold", "seed"]].drop_duplicates().to_dict("records"):
        model = key["model"]
        trained_at = ["all"] if model == "centralized" else [model[6:]] if model.startswith("local:") else sites
        for site in trained_at:
            for epoch in range(1, 5):
                loss = 0.7 / epoch**0.5 + rng.normal(0, 0.02)
                row = {**key, "site": site, "round": (epoch + 1) // 2, "epoch": epoch, "train_loss": loss}
                if len(trained_at) == 1 or epoch % 2 == 0:
                    row |= {"validation_loss": loss + 0.15, "validation_accuracy": 1.2 - loss, "validation_auc": 0.7}
                rows.append(row)
    return pd.DataFrame(rows)


def with_images(path, cases):
    from PIL import Image

    from fedmolar.dental.phantoms.drawing import Scanner, draw_molar, random_anatomy

    rng = np.random.default_rng(0)
    cases = cases.assign(
        image="crops/" + cases["case"] + ".png", roi_left=0.25, roi_top=0.5, roi_right=0.75, roi_bottom=1
    )
    (path / "crops").mkdir(parents=True)
    for case in cases[cases["split"] == "test"].itertuples():
        picture = draw_molar(random_anatomy(case.label - 0.5, rng), Scanner(1, 0.02, 1, 0.15), rng)
        Image.fromarray(picture).save(path / case.image)
    return cases


def _write_models(path, predictions, settings):
    import torch

    from fedmolar.models.architecture import Architecture
    from fedmolar.models.model_file import ModelInfo, write_model
    from fedmolar.models.networks import build_network

    torch.manual_seed(0)
    design = Architecture(name="small_resnet")
    for model in predictions["model"].unique():
        weights = {name: value.numpy() for name, value in build_network(design, 2).state_dict().items()}
        info = ModelInfo(
            model=model, architecture=design.name, design=design, image=settings.image, classes=OVERLAP.classes
        )
        write_model(path / "models" / info.file_name, weights, info)
