"""A network with its head, its input normalisation, and access to its layers."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from fedmolar.errors import InputError, suggest
from fedmolar.models.architecture import Normalisation
from fedmolar_analysis.gradcam import explained_layer
from fedmolar_analysis.layers import feature_map, main_output, transformer_blocks

USUAL_SIZE = 224
Tensors = Mapping[str, torch.Tensor]


def to_unit(images: torch.Tensor) -> torch.Tensor:
    """Preprocessed bytes (N, H, W) to floats (N, 1, H, W) in [0, 1]."""
    return images.unsqueeze(1).float() / 255


class _Enough(Exception):
    """Ends a forward pass once the wanted layers have run."""


class Backbone(nn.Module):
    """Takes normalised images (N, 3, H, W), as `prepare` makes them, and gives one logit for each class.

    Args:
        network: Its layers become the backbone's own, so they keep the names that their library gave them.
        normalisation: That of its pretraining; ImageNet's by default.
        example_size: A side that the network is known to take.
        convert: Gives published or older weights the names of the installed library.
    """

    _network: nn.Module

    def __init__(
        self,
        network: nn.Module,
        normalisation: Normalisation | None = None,
        example_size: int = USUAL_SIZE,
        convert: Callable[[Tensors], Tensors] = dict,
    ) -> None:
        super().__init__()
        self.normalisation = normalisation or Normalisation()
        self.example_size = example_size
        self.convert = convert
        # Past nn.Module's own assignment, which would put "_network." before every name.
        vars(self)["_network"] = network
        for registry in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set"):
            vars(self)[registry] = vars(network)[registry]

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the logits of the normalised `inputs`."""
        return self._network(inputs)

    def train(self, mode: bool = True) -> Self:
        """Set training `mode`, or evaluation if it is False."""
        self.training = mode
        self._network.train(mode)
        return self

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Load as PyTorch does, adding the layers' version numbers, which safetensors drop and some layers need."""
        versioned = OrderedDict(state_dict)
        versioned._metadata = self.state_dict()._metadata  # type: ignore[attr-defined]
        return super().load_state_dict(versioned, strict, assign)

    def prepare(self, images: np.ndarray | torch.Tensor) -> torch.Tensor:
        """Preprocessed bytes (N, H, W) to what the network takes, on its device."""
        tensor = images if isinstance(images, torch.Tensor) else torch.tensor(images)
        return self.normalise(to_unit(tensor.to(self.device)))

    def normalise(self, grey: torch.Tensor) -> torch.Tensor:
        """Grey images (N, 1, H, W) in [0, 1] to three channels, scaled as in the network's pretraining."""
        scales = zip(self.normalisation.mean, self.normalisation.std, strict=True)
        # Stacking last and permuting gives the channels-last layout without a copy.
        return torch.stack([(grey[:, 0] - mean) / std for mean, std in scales], dim=-1).permute(0, 3, 1, 2)

    def find_layer(self, layer: int | str) -> nn.Module:
        """Return `layer` by its name, or a transformer's block by its number, counted from 1."""
        named = {name: module for name, module in self.named_modules() if name}
        if str(layer).isdecimal() and (blocks := transformer_blocks(self)):
            if not 1 <= int(layer) <= len(blocks):
                raise InputError(f"model.layer={layer}, but the network's blocks are numbered 1 to {len(blocks)}.")
            return blocks[int(layer) - 1]
        if str(layer) not in named:
            outer = [name for name in named if "." not in name]
            raise InputError(
                f"model.layer={layer} is no layer of the network, and numbers count only a transformer's blocks. "
                f"{suggest(str(layer), get_close_matches(str(layer), named) or outer)}"
            )
        return named[str(layer)]

    def feature_maps(self, inputs: torch.Tensor, layers: Sequence[nn.Module]) -> list[torch.Tensor]:
        """Return the output of each of `layers` for `inputs`, as (N, channels, rows, columns). No later one runs."""
        maps: dict[nn.Module, torch.Tensor] = {}

        def keep(layer: nn.Module, _inputs: Any, output: Any) -> None:
            found = main_output(output)
            if len({*maps, layer}) == len(set(layers)):
                maps[layer] = found
                raise _Enough
            maps.setdefault(layer, found.clone())  # The next step may work in place.

        with ExitStack() as hooks, suppress(_Enough):
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(keep))
            self(inputs)
        return [feature_map(maps[layer], layer, self, inputs) for layer in layers]

    def explained_layer(self, example: torch.Tensor) -> str:
        """Return the name of the layer that Grad-CAM explains, for inputs like `example`."""
        layer = explained_layer(self, example)
        return next(name for name, module in self.named_modules() if module is layer)
