"""A site process's device, and what it keeps between tasks because it is slow to make: networks, graphs, images."""

from __future__ import annotations

import gc
import logging

import numpy as np
import torch

from fedmolar.data.images.cache import ImageStack, cached_images
from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.networks import build_network
from fedmolar.protocol.plan import Training
from fedmolar.settings.image import ImageSettings
from fedmolar.site.context import SiteContext
from fedmolar.training.graphs import Graphs
from fedmolar.training.hardware import Hardware, choose_device, configure_process, hardware_on
from fedmolar.training.loop import Examples


class Compute:
    def __init__(self, context: SiteContext) -> None:
        self.context = context
        self._networks: dict[str, Backbone] = {}
        self._images: dict[tuple[str, ImageSettings], np.ndarray] = {}
        self.graphs: Graphs = {}
        index = context.plan.clients.index(context.client) if context.simulated else 0
        planned = context.plan.devices if context.simulated else ()
        warnings: list[str] = []
        self.device = choose_device(planned[index] if planned else context.policy.device, warnings.append, index)
        self.lost_gpu = bool(warnings) and self.device.type == "cpu"
        for warning in warnings:
            logging.getLogger(__name__).warning(warning)
        configure_process(self.device, context.policy.threads)

    def hardware(self, precision: str) -> Hardware:
        return hardware_on(self.device, self.context.policy, precision)

    def release(self) -> None:
        """Give back what is kept on the device, for other processes to use."""
        self.graphs.clear()
        self._networks.clear()
        gc.collect()
        torch.cuda.empty_cache()

    def network(self, architecture: Architecture) -> Backbone:
        """The process's one network of this kind. Its weights are whatever the last task left, so load your own."""
        key = architecture.model_dump_json()
        if key not in self._networks:
            self._networks[key] = build_network(architecture).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self._networks[key]

    def examples(self, training: Training, site: str, *splits: str) -> Examples:
        """A site's cases in these splits, in its own order."""
        context = self.context
        rows, image = context.rows(site, training, *splits), context.settings(training.variant).image
        images = ImageStack([(self.images(name, image), chosen) for name, chosen in rows.items()])
        if self.device.type == "cuda" and images.nbytes <= context.policy.resident_mb * 1e6:
            images.make_resident(self.device)
        return Examples(images, np.concatenate([context.data(name).labels[chosen] for name, chosen in rows.items()]))

    def images(self, site: str, settings: ImageSettings) -> np.ndarray:
        """All of a site's images, preprocessed."""
        if (site, settings) not in self._images:
            context, data = self.context, self.context.data(site)
            files = data.cases["image"].tolist()
            self._images[site, settings] = cached_images(
                files, data.hashes, settings, context.cache_folder, context.tick
            )
        return self._images[site, settings]
