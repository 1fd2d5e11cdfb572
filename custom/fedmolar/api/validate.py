"""`fedmolar validate`: a study that trains nothing, and scores finished models on new labelled cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from fedmolar.api.arguments import DATA_READING, AnyPath, Paths, as_manifests, as_path, as_paths
from fedmolar.api.in_process import conduct_here
from fedmolar.api.results import Results
from fedmolar.api.run import write_results
from fedmolar.api.submit import conduct_at_sites
from fedmolar.data.fingerprint import arrays_hash
from fedmolar.dental.classes import task_of
from fedmolar.dental.study_data import load_data
from fedmolar.errors import InputError, RunInterrupted
from fedmolar.inference.suitability import refuse_other_recipes, refuse_other_views, validation_cautions
from fedmolar.models.model_file import read_weights
from fedmolar.progress import showing, warn
from fedmolar.protocol.plan import FinishedModel, testing_only
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.runs.model_files import load_model, read_model_info, refuse_training_images, reuse_of_images
from fedmolar.runs.ownership import conducting, discard_work, owning, refuse_if_taken
from fedmolar.runs.provenance import new_run_info, record_data
from fedmolar.settings import Settings, load_settings
from fedmolar.settings.loading import Changes, amended
from fedmolar.settings.schema import ViewSettings
from fedmolar_analysis.render.wording import listing
from fedmolar_analysis.roles import LOCAL

_MOST_MODELS = 10
# The rule and its sensitivity are for the recalibrated copy. All else about a model is in its file.
_SETTINGS = (
    "data.task",
    "analysis.margin",
    "analysis.subgroups",
    "analysis.pictures",
    "analysis.threshold_rule",
    "analysis.sensitivity",
    "data.classes",
)
_SETTINGS_HERE = (*_SETTINGS, *DATA_READING, "run.device")
_SETTINGS_AT_SITES = (
    *_SETTINGS,
    "federation.sharing",
    "federation.quorum",
    "federation.timeout",
    "privacy.epsilon",
    "privacy.delta",
)


def validate(
    models: Paths,
    manifest: Paths | None = None,
    out: AnyPath | None = None,
    *,
    kit: AnyPath | None = None,
    sites: str | Sequence[str] = (),
    settings: Changes = (),
    allow_import: str | Sequence[str] = (),
    allow_training_images: bool = False,
    progress: bool = True,
) -> Results:
    """Report how finished models do on new labelled cases, at their own thresholds, as `fedmolar validate` does.

    Args:
        models: One model file, or up to ten.
        manifest: The new cases, unless they are at real sites.
        out: A new or empty folder, or one in which this validation did not finish.
        kit: The coordinator's startup kit, to validate at the sites of a running federation.
        sites: Those that take part. Without any, all that are connected.
        settings: Changes to the few settings that a validation has.
        allow_import: Code of your own that builds a model's network, as `module:function`.
        allow_training_images: Go on although some cases are known to have trained or tuned a model.
        progress: Print what is going on.

    Returns:
        The results in `out`.
    """
    if out is None:
        raise InputError("Name a new or empty folder as `out`.")
    if (manifest is None) == (kit is None):
        raise InputError("Name the new cases: either a manifest, or the coordinator's kit with --kit.")
    if sites and kit is None:
        raise InputError("--site chooses among a federation's sites, so it needs --kit.")
    run, allowed = RunFolder(as_path(out).resolve()), _as_list(allow_import)
    with showing(progress):
        files = read_models(as_paths(models), allowed)
        found = _unfinished(run, list(files.values()), at_sites=kit is not None)
        only = _SETTINGS_AT_SITES if kit else _SETTINGS_HERE
        chosen = amended(load_settings(), settings, only, "has no part in this validation")
        info = new_run_info(_for_models(chosen, list(files.values())), simulated=kit is None)
        info.models, info.deployment = list(files.values()), found.deployment if found else None
        info.allow_training_images = allow_training_images
        by_name = {model.file_name: path for path, model in files.items()}
        try:
            if kit is None:
                _validate_here(run, found, info, by_name, as_manifests(manifest), allowed)
            else:
                conduct_at_sites(as_path(kit), run, found, info, _as_list(sites), by_name)
        except RunInterrupted:  # That advises --resume, which a validation does not need.
            raise KeyboardInterrupt from None
        results = Results(run.path)
        for caution in results.cautions:
            warn(caution)
    return results


def read_models(paths: Sequence[Path], allow_imports: Sequence[str]) -> dict[Path, FinishedModel]:
    """Return the model in each of the `paths` under a name of its own, having tried it with the `allow_imports`."""
    if len(paths) > _MOST_MODELS:
        raise InputError(f"That is {len(paths)} models, and one validation takes at most {_MOST_MODELS}.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A model file is named twice. Name each once.")
    infos = [read_model_info(path) for path in paths]
    # The shortest kind of name that tells the models apart. A colon would mark a model as one site's own.
    choices = (
        ["-".join(filter(None, [info.model, info.site])) for info in infos],
        [Path(info.file_name).stem for info in infos],
        [f"{number}-{Path(info.file_name).stem}" for number, info in enumerate(infos, 1)],
    )
    plain = ([name.replace(":", "-") for name in names] for names in choices)
    names = next(names for names in plain if len(set(names)) == len(names) and LOCAL not in names)
    files = {}
    for path, info, name in zip(paths, infos, names, strict=True):
        load_model(path, info.architecture if info.architecture in allow_imports else None)
        files[path] = FinishedModel(name=name, info=info, weights_hash=arrays_hash(read_weights(path)))
    return files


def _unfinished(run: RunFolder, models: Sequence[FinishedModel], at_sites: bool) -> RunInfo | None:
    """This same validation, if an earlier command began it in `run`. Anything else there is refused."""
    found = refuse_if_taken(run, resume=True)
    if found and (found.status == "complete" or found.models != models or found.simulated == at_sites):
        raise InputError(f"{run.path} already holds another run or validation. Choose a new or empty folder.")
    return found


def _for_models(settings: Settings, models: Sequence[FinishedModel]) -> Settings:
    """The settings with the models' classes, and their view and way of preparing images."""
    first = models[0]
    classes = settings.data.classes or first.info.classes
    for model in models:
        if model.info.classes != classes:
            whose = "data.classes names" if settings.data.classes else f"{first.name} has"
            raise InputError(
                f"{model.name} has the classes {listing(model.info.classes)}, but {whose} {listing(classes)}. "
                "A model can be validated only on its own task."
            )
    own = {"classes": None if classes == task_of(None).classes else classes, "ordered": first.info.ordered}
    data = settings.data.model_copy(update=own)
    refuse_other_views(models, first.info.view)
    # A validation trains nothing, so an epsilon can only be meant for the patients that it scores.
    privacy = settings.privacy.model_copy(update={"bounded": settings.privacy.epsilon is not None})
    return settings.model_copy(
        update={"data": data, "privacy": privacy, "image": first.info.image, "view": ViewSettings(name=first.info.view)}
    )


def _validate_here(
    run: RunFolder,
    found: RunInfo | None,
    info: RunInfo,
    files: Mapping[str, Path],
    manifests: Sequence[Path],
    allow_imports: Sequence[str],
) -> None:
    snapshot = load_data(manifests, info.settings, trains=False)
    info.settings = testing_only(info.settings, *snapshot.sites)
    recipes = set(snapshot.cases.get("crop_recipe", [""]))
    refuse_other_views(info.models, snapshot.view)
    refuse_other_recipes(info.models, recipes, "these images")
    hashes = {site: data.data_hash for site, data in snapshot.sites.items()}
    reuse = {model.name: reuse_of_images(files[model.file_name], model.info, snapshot) for model in info.models}
    if not info.allow_training_images:
        refuse_training_images(info.models, hashes, reuse)
    info.cautions = validation_cautions(info.models, hashes, recipes, reuse)
    if all(known and known.complete and not (known.trained or known.tested) for known in reuse.values()):
        info.notes.append("None of these image files was at a training site of a model's own study.")
    if not snapshot.cases["split"].isin(["", "test"]).all():
        info.notes.append("The split column was not used: every case was scored, also those marked for training.")
    with owning(run, found):
        discard_work(run)  # An unfinished validation may have had other cases.
        record_data(run, info, manifests, snapshot)
        with conducting(run, info):
            conduct_here(run, snapshot, files)
            write_results(run, snapshot, allow_imports)


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
