import numpy as np
import torch
from torch import nn
from torchvision import models

from fedmolar.models.architecture import Architecture
from fedmolar.models.networks import build_network
from fedmolar_analysis import grad_cam


def test_a_transformers_map_is_made_from_the_tokens_that_enter_its_last_block():
    torch.manual_seed(0)
    network, images = models.VisionTransformer(32, 8, 3, 2, 16, 32, num_classes=2).eval(), torch.randn(3, 3, 32, 32)
    nn.init.normal_(network.heads.head.weight)
    encoder = network.encoder
    tokens = torch.cat([network.class_token.expand(3, -1, -1), network._process_input(images)], 1)
    late = encoder.layers[:2](tokens + encoder.pos_embedding)
    (gradients,) = torch.autograd.grad(network.heads(encoder.ln(encoder.layers[2](late))[:, 0])[:, 1].sum(), late)
    cam = torch.einsum("nc,ntc->nt", gradients[:, 1:].mean(1), late[:, 1:]).relu().view(3, 1, 4, 4).detach()
    cam = nn.functional.interpolate(cam, 32, mode="bilinear")[:, 0]
    np.testing.assert_allclose(grad_cam(network, images), cam / cam.amax((1, 2), keepdim=True), atol=1e-4)


def test_an_attention_pool_is_not_taken_for_a_map():
    network = build_network(Architecture(name="timm:test_vit3"), 2)
    assert network.explained_layer(torch.zeros(1, 3, 64, 64)) == "blocks.7"
