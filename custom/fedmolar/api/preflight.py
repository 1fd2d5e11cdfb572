"""Everything that can be found wrong with the settings before a folder is touched or a site is asked."""

from __future__ import annotations

from pathlib import Path

import torch

from fedmolar.errors import InputError
from fedmolar.flare.privacy import check_filter
from fedmolar.models.architecture import resolve_architecture
from fedmolar.models.networks import CLASSES, build_network
from fedmolar.models.weights import initial_network
from fedmolar.phases import phase
from fedmolar.settings.loading import merged, validated, variants_of
from fedmolar.settings.schema import Settings
from fedmolar.training.freezing import frozen_parameters


@phase("Trying the networks and their weights")
def check_settings(settings: Settings, fetch_weights: bool = True) -> None:
    networks = {}
    for variant in variants_of(settings).values():
        check_filter(variant.privacy)
        if (key := (variant.model, variant.image.size)) not in networks:
            networks[key] = (
                initial_network(variant.model, 0)
                if fetch_weights
                else build_network(resolve_architecture(variant.model))
            )
            check_network(networks[key], variant)
        if not variant.model.frozen:
            frozen_parameters(networks[key], variant.train.freeze)


def check_network(network: torch.nn.Module, settings: Settings) -> None:
    name, size = settings.model.name, settings.image.size
    try:
        with torch.no_grad():
            output = network.train()(torch.zeros(2, 3, size, size).contiguous(memory_format=torch.channels_last))
    except (RuntimeError, ValueError, AssertionError) as error:
        raise InputError(f"model.name={name} cannot take images of image.size={size}: {error}") from error
    if not isinstance(output, torch.Tensor) or output.shape != (2, CLASSES):
        raise InputError(
            f"model.name={name} must give one tensor of {CLASSES} logits an image, and no auxiliary output."
        )


def with_absolute_paths(settings: Settings) -> Settings:
    """Sites and the server run in folders of their own."""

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
