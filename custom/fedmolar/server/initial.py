"""The initial weights, which the server alone fetches, and keeps so that a resumed run starts from the same ones."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Lock

from fedmolar.data.fingerprint import digest
from fedmolar.models.architecture import Architecture, resolve_architecture
from fedmolar.models.layout import Layout
from fedmolar.models.origin import Origin
from fedmolar.models.tensor_files import Arrays, DamagedFile, load_arrays, load_record, save_arrays
from fedmolar.protocol.encoders import encoder_id
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.origins import origin_of_weights
from fedmolar.settings.model import ModelSettings

torch_generator_lock = Lock()  # Building a network seeds the generator that all threads of a process share.


@dataclass(frozen=True)
class InitialModel:
    path: Path
    architecture: Architecture
    layout: Layout
    origin: Origin | None  # None unless the weights are those of a fedmolar model.
    encoder: str  # Empty unless the model is a head on a frozen encoder.
    features: int  # How many that head takes.

    def weights(self) -> Arrays:
        return load_arrays(self.path)


def initial_model(run: RunFolder, settings: ModelSettings, seed: int) -> InitialModel:
    # Later settings count only when they are set, so that a run that release 1 began still finds its file.
    named = settings.model_dump(include={"name", "weights"}) | settings.model_dump(exclude_defaults=True)
    path = run.work / "initial" / f"{digest([named, seed])}.safetensors"
    with torch_generator_lock:
        if not path.exists():
            _write(path, settings, seed)
    record = load_record(path)
    return InitialModel(
        path,
        Architecture.model_validate(record.get("architecture", {"name": settings.name})),
        Layout(tuple(record["trainable"]), tuple(record["batchnorm"])),
        Origin.model_validate(record["origin"]) if record.get("origin") else None,
        record.get("encoder", ""),
        record.get("features", 0),
    )


def discard_damaged(run: RunFolder) -> None:
    """Delete initial weights that no longer match their checksum, so that they are made again."""
    for path in (run.work / "initial").glob("*.safetensors"):
        with suppress(DamagedFile):
            load_arrays(path)
            continue
        path.unlink()


def _write(path: Path, settings: ModelSettings, seed: int) -> None:
    # Imported here because a server that finds the file needs no torch, and starts seconds sooner.
    from fedmolar.models.weights import initial_network, layout_of, to_arrays

    network, origin = initial_network(settings, seed), origin_of_weights(settings.weights)
    architecture, weights = resolve_architecture(settings), to_arrays(network.state_dict())
    record = asdict(layout_of(network)) | {
        "architecture": architecture.model_dump(mode="json"),
        "origin": origin.model_dump(mode="json") if origin else None,
    }
    if settings.frozen:
        record |= {"encoder": encoder_id(architecture, weights), "features": weights["head.center"].size}
    save_arrays(path, weights, record)
