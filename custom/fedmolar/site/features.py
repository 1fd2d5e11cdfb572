"""A site's features: computed once for each encoder, and then read by every arm, fold and scoring."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from fedmolar.imports import slow_imports
from fedmolar.models.tensor_files import DamagedFile, load_arrays, save_arrays
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import Encode, ModelReply, encoder_id
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.records import Records, features_file
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.sharing import Outgoing

if TYPE_CHECKING:
    from fedmolar.models.linear_probe import LinearProbe

# Sums are taken in float64. Held as that, features that fit the processor's cache are summed twice as fast. Larger ones
# gain nothing from it, and stay in float32.
_MOST_IN_FLOAT64 = 2**24  # Values, over all the sites of a process.


class FeatureStore:
    """The features of the sites of `context`. They live on disk, so that any of its processes can take the next task.

    Each method takes a `site`, a model `training` whose variant says how images are prepared, and an `encoder`'s id.
    """

    def __init__(self, context: SiteContext) -> None:
        self._context = context
        self._loaded: dict[Path, np.ndarray] = {}

    def has(self, site: str, training: Training, encoder: str) -> bool:
        """Return whether they are there, and undamaged."""
        path = self.file(site, training, encoder)
        if path not in self._loaded and path.exists():
            with suppress(DamagedFile):
                features = load_arrays(path)["features"]
                is_small = len(self._context.snapshot.cases) * features.shape[1] <= _MOST_IN_FLOAT64
                self._loaded[path] = features.astype(np.float64) if is_small else features
        return path in self._loaded

    def read(self, site: str, training: Training, encoder: str) -> np.ndarray:
        """Return the process's one copy, with a row for each of the site's cases."""
        if not self.has(site, training, encoder):
            raise SendableError("its features are missing from its cache. --resume computes them again.")
        return self._loaded[self.file(site, training, encoder)]

    def file(self, site: str, training: Training, encoder: str) -> Path:
        """Return where they are kept."""
        context = self._context
        in_run = context.simulated and not context.policy.cache and context.plan.folder
        folder = RunFolder(Path(in_run)).features if in_run else context.cache_folder
        image, data_hash = context.plan.settings_of(training).image, context.data(site).data_hash
        return features_file(folder, encoder, image, data_hash, one_by_one=context.hides_training_cases)


def encode(order: Order[Encode]) -> Outgoing:
    """Run the site's images through the encoder that `order` brings, unless their features are stored already."""
    with slow_imports():  # It is the only task of a head that needs torch.
        from fedmolar.site.compute import Compute
        from fedmolar.training.scoring import BATCH_SIZE, features

    started, context, request, site = time.perf_counter(), order.context, order.request, order.site
    compute, store = context.kept(Compute), context.kept(FeatureStore)
    if encoder_id(request.architecture, order.arrays) != request.encoder:
        raise SendableError("the encoder that it was sent does not match its hash.")
    if not context.simulated:
        # For its own model files.
        save_arrays(Records(context.run_folder(site)).encoder_file(request.encoder), order.arrays)
    for training in request.trainings:
        if not store.has(site, training, request.encoder):
            network = cast("LinearProbe", compute.hashed_network(request.architecture, order.arrays))
            images = compute.images(site, context.plan.settings_of(training).image)
            # An image's place in a batch can change its features' last bits, and an encoder can be made to enlarge
            # them. One patient more would then change the features of all.
            batch = 1 if context.hides_training_cases else BATCH_SIZE
            file = store.file(site, training, request.encoder)
            save_arrays(file, {"features": features(network, images, context.tick, batch, context.policy.winograd)})
        # Under differential privacy this error would show a patient for whom alone an encoder was made to fail.
        if not context.plan.private and not np.isfinite(store.read(site, training, request.encoder)).all():
            raise SendableError("the encoder gives NaN or infinity. Choose another model.layer or other weights.")
    return Outgoing(ModelReply(cost=compute.cost("fp32", started)))
