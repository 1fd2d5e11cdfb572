"""Networks given as `module:function`: a user's own, or a library's such as MONAI's."""

from __future__ import annotations

import inspect
from typing import Any

from torch import nn

from fedmolar.errors import InputError
from fedmolar.imports import import_object
from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone


def build(architecture: Architecture, classes: int) -> Backbone:
    name, function = architecture.name, import_object(architecture.name)
    try:
        network = function(**_arguments(function, architecture, classes))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"model.name={name} cannot be built with model.args={architecture.args}: {error}") from error
    if not isinstance(network, nn.Module):
        raise InputError(f"model.name={name} must give a torch.nn.Module, but gave a {type(network).__name__}.")
    return Backbone(network, architecture.normalisation)


def _arguments(function: Any, architecture: Architecture, classes: int) -> dict[str, Any]:
    """`model.args` and the number of classes, with MONAI's words for the input and output where they are required."""
    parameters = inspect.signature(function).parameters
    named = [each for each in parameters.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each.name for each in named if each.default is each.empty]
    known = {"spatial_dims": 2, "in_channels": 3, "out_channels": classes}
    arguments: dict[str, Any] = {name: known[name] for name in required if name in known} | architecture.args
    if "num_classes" in parameters or "out_channels" not in arguments:
        arguments.setdefault("num_classes", classes)
    if missing := [name for name in required if name not in arguments]:
        raise InputError(
            f"model.name={architecture.name} needs the arguments {', '.join(missing)}. "
            f"Give each as --set model.args.{missing[0]}=VALUE."
        )
    return arguments
