"""Running a site's images through a frozen encoder. It is the only step of the exact arms that needs torch."""

from __future__ import annotations

import time

import numpy as np
import torch

from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.tensor_files import Arrays
from fedmolar.models.weights import load_weights, to_arrays
from fedmolar.protocol.encoders import encoder_id
from fedmolar.protocol.messages import ComputeCost
from fedmolar.protocol.tasks import Encode, ModelReply
from fedmolar.runs.records import Records
from fedmolar.site.compute import Compute
from fedmolar.site.faults import SiteFault
from fedmolar.site.features import FeatureStore
from fedmolar.site.sharing import Outgoing
from fedmolar.training.scoring import BATCH_SIZE, features


def encode(compute: Compute, store: FeatureStore, request: Encode, site: str, weights: Arrays) -> Outgoing:
    started, context = time.perf_counter(), compute.context
    if encoder_id(request.architecture, weights) != request.encoder:
        raise SiteFault("the encoder that it was sent does not match its hash.")
    if not context.simulated:
        Records(context.run_folder(site)).write_encoder(request.encoder, weights)  # For the site's own model files.
    for training in request.trainings:
        if not store.has(site, training.variant, request.encoder):
            network = compute.network(request.architecture)
            assert isinstance(network, LinearProbe)
            # The hash is of the bytes alone, which would make another encoder if they were read as another type.
            own = to_arrays(network.state_dict())
            if any(array.dtype != own[name].dtype for name, array in weights.items()):
                raise SiteFault("the encoder that it was sent has weights of the wrong type.")
            load_weights(network, weights)
            images = compute.images(site, context.settings(training.variant).image)
            # An image's place in a batch can change its features' last bits, and an encoder can be made to enlarge
            # them. One patient more would then change the features of all.
            batch = 1 if context.hides_training_cases else BATCH_SIZE
            encoded = features(network, images, context.tick, batch, context.policy.winograd)
            store.write(site, training.variant, request.encoder, encoded)
        # Under differential privacy this fault would show a patient for whom alone an encoder was made to fail.
        if not context.plan.private and not np.isfinite(store.read(site, training.variant, request.encoder)).all():
            raise SiteFault("the encoder gives NaN or infinity. Choose another model.layer or other weights.")
    device, seconds = compute.hardware("fp32").name, time.perf_counter() - started
    cost = ComputeCost(
        device=device, precision="fp32", threads=torch.get_num_threads(), seconds=seconds, lost_gpu=compute.lost_gpu
    )
    return Outgoing(ModelReply(cost=cost))
