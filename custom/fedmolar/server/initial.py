"""The initial weights, which the server alone fetches, and keeps so that a resumed run starts from the same ones."""

from __future__ import annotations

from dataclasses import asdict
from threading import Lock

from fedmolar.data.fingerprint import digest
from fedmolar.models.layout import Layout
from fedmolar.models.tensor_files import Arrays, load_arrays, load_record, save_arrays
from fedmolar.runs.folder import RunFolder
from fedmolar.settings.model import ModelSettings

_one_at_a_time = Lock()  # Building a network seeds torch's global generator.


def initial_model(run: RunFolder, settings: ModelSettings, seed: int) -> tuple[Arrays, Layout]:
    path = run.work / "initial" / f"{digest([settings.model_dump(), seed])}.safetensors"
    with _one_at_a_time:
        if not path.exists():
            # Imported here because a server that finds the file needs no torch, and starts seconds sooner.
            from fedmolar.models.weights import initial_network, layout_of, to_arrays

            network = initial_network(settings, seed)
            save_arrays(path, to_arrays(network.state_dict()), asdict(layout_of(network)))
    return load_arrays(path), Layout(**{part: tuple(names) for part, names in load_record(path).items()})
