"""A site process's device, and what it keeps between tasks because it is slow to make: networks, graphs, images."""

from __future__ import annotations

import time
from collections import Counter
from functools import cache
from typing import Any

import numpy as np
import torch

from fedmolar.data.images.cache import ImageStack, cached_images
from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.networks import build_network
from fedmolar.models.tensor_files import Arrays
from fedmolar.models.weights import load_weights, to_arrays
from fedmolar.progress import warn
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import ComputeCost
from fedmolar.protocol.plan import Training
from fedmolar.settings.schema import ImageSettings
from fedmolar.site.context import SiteContext
from fedmolar.training.gpus import candidates
from fedmolar.training.graphs import Graphs
from fedmolar.training.hardware import Hardware, choose_device, configure_process, hardware_on, has_native_bf16
from fedmolar.training.loop import Examples


class Compute:
    """The device of the client of `context`. Get the process's one with `context.kept(Compute)`."""

    def __init__(self, context: SiteContext) -> None:
        self._context = context
        self.network = cache(self._network)  # One for each architecture, with whatever weights the last task left.
        self.images = cache(self._images)
        self.graphs: Graphs = {}
        index = context.plan.clients.index(context.client) if context.simulated else 0
        planned = context.plan.devices if context.simulated else ()
        warnings: list[str] = []
        self.device = choose_device(planned[index] if planned else context.policy.device, warnings.append, index)
        self._lost_gpu = bool(warnings) and self.device.type == "cpu"
        for warning in warnings:
            warn(warning)
        # No plan has left the older cards out, and under `auto` the arms would get the precisions of their cards.
        cards = candidates(context.policy.device)[0] if context.simulated and not planned else []
        self._has_old_card = not all(has_native_bf16(torch.device("cuda", card)) for card in cards)
        configure_process(self.device, context.policy.threads)

    def hardware(self, precision: str) -> Hardware:
        """Return how the device computes, where the settings ask for `precision`."""
        chosen = "fp32" if precision == "auto" and self._has_old_card else precision
        return hardware_on(self.device, self._context.policy, chosen)

    def cost(self, precision: str, started: float, **training: Any) -> ComputeCost:
        """Return the cost of a task in `precision` since the time `started`, with any fields on its `training`."""
        hardware = self.hardware(precision)
        cost = self._context.last_cost = ComputeCost(
            device=hardware.name,
            precision=hardware.precision,
            threads=torch.get_num_threads(),
            seconds=time.perf_counter() - started,
            lost_gpu=self._lost_gpu,
            **training,
        )
        return cost

    def hashed_network(self, architecture: Architecture, weights: Arrays) -> Backbone:
        """As `network`, loaded with `weights` that are known by the hash of their bytes.

        Read as another type, the same bytes would make another model, so each must have the network's own.
        """
        network = self.network(architecture)
        load_weights(network, weights)
        own, sent = to_arrays(network.state_dict()).values(), weights.values()
        if Counter((one.dtype, one.shape) for one in own) != Counter((one.dtype, one.shape) for one in sent):
            raise SendableError("the weights that it was sent are of the wrong type.")
        return network

    def examples(self, training: Training, site: str, *splits: str) -> Examples:
        """Return the cases of `site` in these `splits` for `training`, in the site's own order."""
        context = self._context
        rows, image = context.rows(site, training, *splits), context.plan.settings_of(training).image
        images = ImageStack([(self.images(name, image), chosen) for name, chosen in rows.items()])
        if self.device.type == "cuda" and images.nbytes <= context.policy.resident_mb * 1e6:
            images.make_resident(self.device)
        return Examples(images, np.concatenate([context.data(name).labels[chosen] for name, chosen in rows.items()]))

    def _network(self, architecture: Architecture) -> Backbone:
        network = build_network(architecture, self._context.task.outputs)
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _images(self, site: str, settings: ImageSettings) -> np.ndarray:
        """All images of `site`, preprocessed as `settings` say."""
        context, data = self._context, self._context.data(site)
        return cached_images(data.cases["image"].tolist(), data.hashes, settings, context.cache_folder, context.tick)
