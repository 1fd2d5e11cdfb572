"""Networks named `hf:OWNER/REPO`. transformers is imported only when one is used, and is never given an address."""

from __future__ import annotations

import dataclasses
import inspect
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from fedmolar.errors import InputError
from fedmolar.imports import slow_imports
from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import USUAL_SIZE, Backbone, Tensors


class _TransformersBackbone(Backbone):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # Position embeddings are resized to the image by some families always, and by others only when asked.
        can_ask = "interpolate_pos_encoding" in inspect.signature(self._network.forward).parameters
        return self._network(inputs, **({"interpolate_pos_encoding": True} if can_ask else {})).logits


def build(architecture: Architecture, outputs: int) -> Backbone:
    """Return the family's classifier for `architecture`, with random weights and this many `outputs`."""
    try:
        classifier, config = _classifier(architecture)
        config.num_labels = outputs
        network = classifier(config)
    except ImportError:
        raise
    except Exception as error:  # A configuration's values are checked in many places, each with its own error.
        raise InputError(f"transformers cannot build {architecture.name} from its configuration: {error}") from error
    size = getattr(config, "image_size", None)
    size = min(size, USUAL_SIZE) if isinstance(size, int) else USUAL_SIZE
    return _TransformersBackbone(network, architecture.normalisation, size, partial(_converted, classifier, config))


def _converted(classifier: Any, config: Any, tensors: Tensors) -> Tensors:
    """By transformers' own conversion of checkpoints, without the weights that it makes up."""
    from transformers.utils import logging

    with ExitStack() as restore:  # Without a progress bar, and without a table that warns of the new head.
        restore.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            restore.callback(logging.enable_progress_bar)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        network, report = classifier.from_pretrained(
            None,
            config=config,
            state_dict=dict(tensors),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    made_up = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    return {name: tensor for name, tensor in network.state_dict().items() if name not in made_up}


def _classifier(architecture: Architecture) -> tuple[Any, Any]:
    """The family's classifier class, and its configuration."""
    with slow_imports():
        from transformers import CONFIG_MAPPING, MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING, PreTrainedConfig

        family: Any = CONFIG_MAPPING[str(architecture.config["model_type"])]
        classifier = MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[family]
    # Only the family's own fields pass. Those that all configurations share can choose code, files and number formats.
    own = {field.name for field in dataclasses.fields(family)} - {
        field.name for field in dataclasses.fields(PreTrainedConfig)
    }
    values: dict[str, Any] = {key: value for key, value in architecture.config.items() if key in own}
    values["attn_implementation"] = "eager" if family.model_type == "swin" else None  # ONNX lacks Swin's fused one.
    return classifier[0] if isinstance(classifier, tuple) else classifier, family(**values)
