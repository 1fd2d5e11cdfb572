"""Everything that can be found wrong with the settings before a folder is touched or a site is asked."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import torch

from fedmolar.dental.classes import task_of
from fedmolar.errors import InputError
from fedmolar.flare.privacy import check_filter
from fedmolar.models.architecture import resolve_architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.hub import Pin
from fedmolar.models.networks import build_network
from fedmolar.models.pretrained import pin_weights
from fedmolar.models.weights import initial_network
from fedmolar.progress import phase
from fedmolar.protocol.learners import learner_of
from fedmolar.settings.loading import merged, validated, variants_of
from fedmolar.settings.schema import Settings
from fedmolar.training.step import frozen_parameters


@phase("Trying the networks and their weights")
def check_settings(
    settings: Settings, fetch_weights: bool = True, pins: Mapping[str, Pin] | None = None, view: str | None = None
) -> dict[str, Pin]:
    """Build each variant's network and try it on an image. Raises InputError for whatever would fail later.

    Args:
        settings: The study's.
        fetch_weights: Also fetch and load the initial weights.
        pins: What this returned when the study began. Weights that have changed since are refused.
        view: That of the data, if it is known.

    Returns:
        Each variant's initial weights, if they were fetched.
    """
    networks, pinned = {}, dict(pins or {})
    for name, variant in variants_of(settings, view).items():
        check_filter(variant.privacy)
        if fetch_weights:
            pinned[name] = pin_weights(variant.model, pinned.get(name))
        if (key := (variant.model, variant.image.size)) not in networks:
            networks[key] = tried_network(variant, pinned.get(name), fetch_weights)
        if learner_of(variant.model).in_rounds:
            frozen_parameters(networks[key], variant.train.freeze)
    return pinned


def tried_network(variant: Settings, pin: Pin | None = None, fetch_weights: bool = False) -> Backbone:
    """Return the network of `variant` once it has taken an image; with `fetch_weights`, under the weights in `pin`."""
    model, size, outputs = variant.model, variant.image.size, task_of(variant.data.classes).outputs
    if fetch_weights:
        network = initial_network(model, 0, outputs, pin)
    else:
        network = build_network(resolve_architecture(model, pin), outputs)
    try:
        with torch.no_grad():
            output = network.train()(torch.zeros(2, 3, size, size).contiguous(memory_format=torch.channels_last))
    except (RuntimeError, ValueError, AssertionError) as error:
        raise InputError(f"model.name={model.name} cannot take images of image.size={size}: {error}") from error
    if not isinstance(output, torch.Tensor) or output.shape != (2, outputs):
        raise InputError(
            f"model.name={model.name} must give one tensor of {outputs} logits an image. If it has auxiliary heads, "
            "switch them off through model.args."
        )
    return network


def with_absolute_paths(settings: Settings) -> Settings:
    """Return `settings` with absolute paths, since sites and the server run in folders of their own."""

    def absolute(variant: Settings) -> str:
        weights = variant.model.weights
        is_file = weights not in ("imagenet", "none") and not weights.startswith("hf:")
        return str(Path(weights).expanduser().resolve()) if is_file else weights

    changes: dict[str, object] = {"model.weights": absolute(settings)}
    if settings.run.cache:
        changes["run.cache"] = str(Path(settings.run.cache).expanduser().resolve())
    values = merged(settings.model_dump(mode="json"), changes)
    for name, variant in variants_of(settings).items() if settings.variants else ():
        if "weights" in values["variants"][name].get("model", {}):
            values["variants"][name]["model"]["weights"] = absolute(variant)
    return validated(Settings, values)
