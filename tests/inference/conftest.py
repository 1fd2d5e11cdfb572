import numpy as np
import pytest
import torch

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.dental.classes import OVERLAP
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import ModelInfo, write_model
from fedmolar.models.networks import build_network
from fedmolar.settings.schema import ImageSettings
from image_forms import picture

IMAGE = ImageSettings(size=48, clahe_clip=3.0, clahe_tiles=4)


@pytest.fixture(scope="session")
def network():
    """Untrained, but scaled so that its logits have mean 0 and deviation 1 over pictures: a misread one shows."""
    torch.manual_seed(0)
    network = build_network(Architecture(name="small_resnet"), 2)
    inputs = network.prepare(np.stack([preprocess(picture(seed), IMAGE) for seed in range(16)]))
    with torch.no_grad():
        for _ in range(10):
            network(inputs)
        outputs, head = network.eval()(inputs), network.get_submodule("8")
        head.weight /= outputs.std(0)[:, None]
        head.bias.copy_((head.bias - outputs.mean(0)) / outputs.std(0))
    return network


@pytest.fixture
def model_file(network, tmp_path):
    def save(**changes):
        fields = {"model": "fedavg", "architecture": "small_resnet", "threshold": 0.25, "slope": 1.5, "intercept": -0.5}
        weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        info = ModelInfo(**{"image": IMAGE, "classes": OVERLAP.classes} | fields | changes)
        write_model(path := tmp_path / "models" / info.file_name, weights, info)
        return path

    return save
