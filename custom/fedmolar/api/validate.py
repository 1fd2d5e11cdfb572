"""`fedmolar validate`: how finished models do on new labelled cases, here or at the sites of a federation."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from fedmolar.data.checks import all_for_testing, usable_manifest
from fedmolar.data.fingerprint import arrays_hash
from fedmolar.data.snapshot import Snapshot
from fedmolar.errors import InputError, RunFailed
from fedmolar.inference.prediction import predict_images
from fedmolar.inference.suitability import refuse_other_recipes, validation_cautions
from fedmolar.models.model_file import load_model, read_model_info
from fedmolar.models.tensor_files import load_arrays
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.validation import MOST_MODELS, FrozenModel
from fedmolar.reporting.validation import write_validation
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.origins import origin_of_weights, reuse_of_images
from fedmolar.runs.progress import Show
from fedmolar.runs.records import Records
from fedmolar.runs.tables import frozen_predictions, opaque_split_table, split_table
from fedmolar.runs.validation import logits_file, validation_info
from fedmolar.settings.loading import differing_keys, load_settings
from fedmolar.settings.schema import Settings
from fedmolar.training.hardware import choose_device
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import claim_folder, refuse_full_folder
from fedmolar_analysis.render.wording import listing
from fedmolar_analysis.roles import LOCAL

# The rule and its sensitivity are for the recalibrated copy. All else about a model is in its file.
SETTINGS = (
    "analysis.subgroups",
    "analysis.pictures",
    "analysis.threshold_rule",
    "analysis.sensitivity",
    "data.classes",
)
SETTINGS_HERE = (*SETTINGS, "run.device")
SETTINGS_AT_SITES = (*SETTINGS, "federation.sharing", "federation.quorum", "federation.timeout")


def validate_here(
    paths: Sequence[Path],
    manifests: Sequence[Path],
    out: Path,
    settings: Settings,
    allow_imports: Collection[str],
    show: Show,
) -> RunFolder:
    refuse_full_folder(out)
    files = read_models(paths, allow_imports)
    models = list(files.values())
    settings = _for_models(settings, models, SETTINGS_HERE)
    device = choose_device(settings.run.device, lambda warning: show({"text": f"Warning: {warning}"}))
    checked = usable_manifest(manifests, settings, lambda text: show({"text": text}), trains=False)
    snapshot = Snapshot.of(checked, all_for_testing(settings, checked.manifest.cases["site"].unique()))
    recipes = set(snapshot.cases.get("crop_recipe", [""]))
    refuse_other_recipes(models, recipes, "these images")
    claim_folder(out)

    logits = {}
    for done, (path, model) in enumerate(files.items()):
        text = f"Scoring {len(snapshot.cases):,} images with {model.name}"
        show({"text": text, "is_step": True, "done": done / len(files), "seconds_left": None})
        logits[model.name] = _score(path, model, snapshot, device)
    info, split = validation_info(settings, snapshot), split_table(snapshot)
    hashes = {site: data.data_hash for site, data in snapshot.sites.items()}
    reuse = {model.name: reuse_of_images(path, model.info, snapshot) for path, model in files.items()}
    info.cautions = validation_cautions(models, hashes, recipes, reuse)
    if all(found and found.complete and not (found.trained or found.tested) for found in reuse.values()):
        info.notes.append("None of these image files was at a training site of a model's own study.")
    show({"text": "Writing the report."})
    folder, predictions = RunFolder(out.resolve()), frozen_predictions(split, logits)
    write_validation(
        folder, info, files, split=split, predictions=predictions, allow_imports=allow_imports, device=str(device)
    )
    return folder


def validate_at_sites(
    paths: Sequence[Path],
    kit: Path,
    sites: Sequence[str],
    out: Path,
    settings: Settings,
    allow_imports: Collection[str],
    show: Show,
) -> RunFolder:
    """Without `sites`, every connected site takes part."""
    from fedmolar.api.submit import check_sites, run_one_job
    from fedmolar.deploy.admin import connect

    refuse_full_folder(out)
    files = read_models(paths, allow_imports)
    models = tuple(files.values())
    settings = _for_models(settings, models, SETTINGS_AT_SITES)
    with connect(kit, settings.federation.timeout, show) as admin, tempfile.TemporaryDirectory() as downloads:
        connected = admin.connected_sites()
        chosen = sorted(set(sites or connected))
        check_sites(chosen, connected, settings)
        plan = StudyPlan(id=uuid.uuid4().hex, sites=chosen, settings=all_for_testing(settings, chosen), models=models)
        claim_folder(out)
        for_server = {model.file_name: path for path, model in files.items()}
        source = run_one_job(admin, plan, for_server, Path(downloads), show)
        show({"text": "Writing the report."})
        return report_on_job(source, files, out)


def report_on_job(source: RunFolder, files: Mapping[Path, FrozenModel], out: Path) -> RunFolder:
    folder, info = RunFolder(out.resolve()), source.read_info()
    if (shared := source.read_shared()) is not None:
        write_validation(folder, info, files, shared=shared)
        return folder
    cases, logits = Records(source).read_cases(), {}
    for model in files.values():
        by_site = load_arrays(logits_file(source, model))
        logits[model.name] = np.concatenate([by_site[site] for site in cases])
    split = opaque_split_table(cases)
    write_validation(folder, info, files, split=split, predictions=frozen_predictions(split, logits))
    return folder


def read_models(paths: Sequence[Path], allow_imports: Collection[str]) -> dict[Path, FrozenModel]:
    if len(paths) > MOST_MODELS:
        raise InputError(f"That is {len(paths)} models, and one validation takes at most {MOST_MODELS}.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A model file is named twice. Name each once.")
    infos = [read_model_info(path) for path in paths]
    # The shortest kind of name that tells the models apart. A colon would mark a model as one site's own.
    choices = (
        ["-".join(filter(None, [info.model, info.site])) for info in infos],
        [path.stem for path in paths],
        [f"{path.resolve().parent.parent.name}-{path.stem}" for path in paths],
        [f"{number}-{path.stem}" for number, path in enumerate(paths, 1)],
    )
    plain = ([name.replace(":", "-") for name in names] for names in choices)
    names = next(names for names in plain if len(set(names)) == len(names) and LOCAL not in names)
    files = {}
    for path, info, name in zip(paths, infos, names, strict=True):
        load_model(path, info.architecture if info.architecture in allow_imports else None)  # To refuse it early.
        known = info.model_copy(update={"origin": origin_of_weights(str(path.resolve()))})
        files[path] = FrozenModel(name=name, info=known, weights_hash=arrays_hash(load_arrays(path)))
    return files


def _for_models(settings: Settings, models: Sequence[FrozenModel], allowed: Sequence[str]) -> Settings:
    """The settings with the models' classes, and their way of preparing images."""
    if others := [key for key in differing_keys(settings, load_settings()) if key not in allowed]:
        raise InputError(f"{others[0]} has no part in this validation. It takes {', '.join(allowed)}.")
    classes = settings.data.classes or models[0].info.classes
    for model in models:
        if model.info.classes != classes:
            whose = "data.classes names" if settings.data.classes else f"{models[0].name} has"
            raise InputError(
                f"{model.name} has the classes {listing(model.info.classes)}, but {whose} {listing(classes)}. "
                "A model can be validated only on its own task."
            )
    data = settings.data.model_copy(update={"classes": None if classes == MOLAR_CLASSES else classes})
    return settings.model_copy(update={"data": data, "image": models[0].info.image})


def _score(path: Path, model: FrozenModel, snapshot: Snapshot, device: torch.device) -> np.ndarray:
    images = [Path(image) for image in snapshot.cases["image"]]
    table = predict_images(load_model(path, model.design.name, device), images, hashes=snapshot.hashes)
    if len(failed := table[table["logit"].isna()]):
        raise RunFailed(f"{failed['image'].iloc[0]} has changed since it was checked: {failed['note'].iloc[0]}.")
    return table["logit"].to_numpy()
