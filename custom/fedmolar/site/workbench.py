"""What a site process keeps between tasks because it is slow to make: networks and preprocessed images."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from torch import nn

from fedmolar.data.fingerprint import file_hash
from fedmolar.data.images.cache import ImageStack, cached_images
from fedmolar.models.architecture import Architecture
from fedmolar.models.networks import build_network
from fedmolar.protocol.plan import Training
from fedmolar.settings.image import ImageSettings
from fedmolar.site.host import Host
from fedmolar.training.hardware import Hardware, choose_hardware, configure_process
from fedmolar.training.loop import Examples
from fedmolar_analysis.roles import POOLED


class Workbench:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._process_index = host.study.clients.index(host.client) if host.simulated else 0
        self._networks: dict[str, nn.Module] = {}
        self._caches: dict[tuple[str, ImageSettings], np.ndarray] = {}
        self.device = choose_hardware(host.policy, "fp32", self._process_index).device
        configure_process(self.device, host.policy.threads)

    def hardware(self, training: Training) -> Hardware:
        precision = self.host.settings(training.variant).train.precision
        return choose_hardware(self.host.policy, precision, self._process_index)

    def network(self, training: Training) -> nn.Module:
        """Its weights are whatever the last task left; load your own."""
        name = self.host.settings(training.variant).model.name
        if name not in self._networks:
            self._networks[name] = build_network(Architecture(name=name)).to(
                self.device, memory_format=torch.channels_last
            )  # type: ignore[call-overload]
        return self._networks[name]

    def examples(self, training: Training, site: str, *splits: str) -> Examples:
        """A site's cases in these splits, in its own order. The pooled site has those of every training site."""
        host = self.host
        sites = host.study.training_sites(training.variant, host.study.sites) if site == POOLED else [site]
        rows = {name: self.rows(training, name, *splits) for name in sorted(sites)}
        image = host.settings(training.variant).image
        images = ImageStack([(self._cache(name, image), chosen) for name, chosen in rows.items()])
        if self.device.type == "cuda" and images.nbytes <= host.policy.resident_mb * 1e6:
            images.make_resident(self.device)
        labels = [host.cases(name)["label"].to_numpy()[chosen] for name, chosen in rows.items()]
        return Examples(images, np.concatenate(labels))

    def rows(self, training: Training, site: str, *splits: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.host.splits(site, training.fold, training.variant), splits))

    def _cache(self, site: str, settings: ImageSettings) -> np.ndarray:
        if (site, settings) not in self._caches:
            folder = Path(self.host.policy.cache or Path(self.host.policy.folder) / "cache")
            files = self.host.cases(site)["image"].tolist()
            self._caches[site, settings] = cached_images(
                files, list(map(file_hash, files)), settings, folder, self.host.tick
            )
        return self._caches[site, settings]
