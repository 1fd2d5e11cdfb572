"""A model file as ONNX, with all that is needed to use it in its metadata."""

from __future__ import annotations

import json
import logging
import warnings
from pathlib import Path

import onnx
import torch

from fedmolar import __version__
from fedmolar.errors import InputError
from fedmolar.models.backbone import Backbone
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.model_file import ModelInfo, TrainedModel
from fedmolar.models.networks import POSITIVE_UNIT
from fedmolar_analysis.files import atomic

_USE = (
    "Input `image`: float32 (batch, 3, size, size), showing the `view` and prepared as `preprocessing` says. Output "
    "`logits`: (batch, classes). With two classes and logit = logits[:, positive_unit], probability = sigmoid(slope *"
    " logit + intercept), and the decision is classes[1] when logit >= threshold. With more, the probabilities are "
    "softmax(logits), and the likeliest class is the decision. Metadata values are JSON. For research; not a medical "
    "device."
)
_ROBUST_STEP = "any extreme pixels clipped to the range of the others, as fedmolar's docs/reference/images.md defines"


def export_onnx(trained: TrainedModel, path: Path) -> None:
    """Write the `trained` model to `path` as one ONNX file."""
    network, info = trained
    network.to(memory_format=torch.contiguous_format)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(2, 3, info.image.size, info.image.size)  # A batch of one would be taken for a constant.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Sealed(network).eval() if isinstance(network, LinearProbe) else network,
                (example,),
                input_names=["image"],
                output_names=["logits"],
                dynamic_shapes=({0: "batch"},),
                opset_version=18,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"PyTorch cannot export {info.architecture} to ONNX: {error.__cause__ or error}") from error
    assert program is not None
    model = program.model_proto
    _drop_tracing_records(model)
    model.doc_string = _USE
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in _metadata(*trained).items()})
    with atomic(path) as partial:
        onnx.save_model(model, partial)


class _Sealed(torch.nn.Module):
    """Hides a network's layers from the exporter, which loses its place when a frozen encoder ends its pass early."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self._run = network.requires_grad_(False).__call__

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self._run(inputs)


def _drop_tracing_records(model: onnx.ModelProto) -> None:
    """PyTorch notes a stack trace on every node, with this machine's paths in it."""
    graph = model.graph
    nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
    for part in (graph, *nodes, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]


def _metadata(network: Backbone, info: ModelInfo) -> dict[str, object]:
    preprocessing = {
        "steps": [
            *([_ROBUST_STEP] if info.image.scaling == "robust" else []),
            "grey, scaled from its own minimum to its maximum into 0-255, rounded",
            "OpenCV CLAHE with clahe_clip and clahe_tiles x clahe_tiles, unless clahe_clip is 0",
            "OpenCV resize to size x size: INTER_AREA, or INTER_LINEAR if either side is below size",
            "divided by 255, repeated into 3 channels, less mean, over std",
        ],
        **info.image.model_dump(),
        **network.normalisation.model_dump(),
    }
    calibrated = info.slope is not None and info.intercept is not None
    return info.model_dump(mode="json", exclude={"format", "design", "appearance", "image", "slope", "intercept"}) | {
        "preprocessing": preprocessing,
        "calibration": {"slope": info.slope, "intercept": info.intercept} if calibrated else None,
        "threshold_probability": info.threshold_probability,
        "positive_unit": POSITIVE_UNIT if info.task.binary else None,
        "fedmolar_version": __version__,
    }
