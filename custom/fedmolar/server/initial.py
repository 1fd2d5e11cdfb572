"""The initial weights, which the server alone fetches, and keeps so that a resumed run starts from the same ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from fedmolar.data.fingerprint import digest
from fedmolar.dental.classes import task_of
from fedmolar.models.architecture import Architecture, resolve_architecture
from fedmolar.models.arithmetic import Layout
from fedmolar.models.hub import Pin
from fedmolar.models.model_file import Origin, read_weights
from fedmolar.models.tensor_files import Arrays, DamagedFile, load_arrays, load_record, save_arrays
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.protocol.tasks import encoder_id
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import origin_of_weights
from fedmolar.runs.upgrade import initial_record
from fedmolar.server.roster import Roster
from fedmolar.settings.loading import variants_of
from fedmolar.settings.schema import ModelSettings


@dataclass(frozen=True)
class InitialModel:
    """The file that a model starts from, and what the server must know of its network."""

    path: Path
    architecture: Architecture
    layout: Layout
    origin: Origin | None  # None unless the weights are those of a fedmolar model.
    encoder: str = ""  # Set if the model is a head on a frozen encoder.
    features: int = 0  # How many that head takes.

    def weights(self) -> Arrays:
        """Read its weights."""
        return read_weights(self.path)


def initial_of(training: Training, roster: Roster) -> InitialModel:
    """Return what `training` starts from in the study of `roster`. A finished model starts from its own file."""
    if model := roster.plan.finished.get(training):
        return InitialModel(roster.files[model.file_name], model.design, Layout((), ()), model.info.origin)
    return initial_model(roster.run, roster.plan.variants[training.variant].model, training.seed)


def initial_model(run: RunFolder, settings: ModelSettings, seed: int) -> InitialModel:
    """Return the model of these `settings` and this `seed` that `write_initial_models` has left in `run`."""
    path = _file(run, settings, seed)
    record = initial_record(load_record(path, verify=False), settings.name)  # That function has verified it.
    return InitialModel(
        path,
        Architecture.model_validate(record["architecture"]),
        Layout(tuple(record["trainable"]), tuple(record["batchnorm"])),
        Origin.model_validate(record["origin"]) if record["origin"] else None,
        record["encoder"],
        record["features"],
    )


def write_initial_models(plan: StudyPlan, run: RunFolder, recorded: Mapping[str, Pin] | None = None) -> dict[str, Pin]:
    """Make those initial models of `plan` that the folder `run` lacks, or holds damaged.

    Returns:
        By variant, which weights they are made from: those that the plan pins, else those `recorded` by an earlier
        job, else the ones that are found now.

    Raises:
        InputError: If weights that are needed are no longer the pinned ones.
    """
    pins = {**(recorded or {}), **plan.pins}
    for variant, settings in variants_of(plan.settings, plan.view).items():
        if missing := [seed for seed in plan.settings.seeds if not _is_whole(_file(run, settings.model, seed))]:
            # Imported here because a server that finds the files needs no torch, and starts seconds sooner.
            from fedmolar.models.pretrained import pin_weights

            pins[variant] = pin_weights(settings.model, pins.get(variant))
            for seed in missing:
                _write(run, settings.model, seed, task_of(settings.data.classes).outputs, pins[variant])
    return pins


def _file(run: RunFolder, settings: ModelSettings, seed: int) -> Path:
    # Other settings count only when they are set, so that a new one does not change the name.
    named = settings.model_dump(include={"name", "weights"}) | settings.model_dump(exclude_defaults=True)
    return run.work / "initial" / f"{digest([named, seed])}.safetensors"


def _is_whole(path: Path) -> bool:
    try:
        return bool(load_arrays(path))
    except (FileNotFoundError, DamagedFile):
        return False


def _write(run: RunFolder, settings: ModelSettings, seed: int, outputs: int, pin: Pin) -> None:
    from fedmolar.models.weights import initial_network, layout_of, to_arrays

    network, origin = initial_network(settings, seed, outputs, pin), origin_of_weights(settings.weights)
    architecture, weights = resolve_architecture(settings, pin), to_arrays(network.state_dict())
    center = weights.get("head.center")  # Only a head on a frozen encoder has one.
    record = asdict(layout_of(network)) | {
        "architecture": architecture.model_dump(mode="json"),
        "origin": origin.model_dump(mode="json") if origin else None,
        "encoder": "" if center is None else encoder_id(architecture, weights),
        "features": 0 if center is None else center.size,
    }
    save_arrays(_file(run, settings, seed), weights, record)
