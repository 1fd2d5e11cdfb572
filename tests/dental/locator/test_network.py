from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fedmolar.dental.locator.network import best_box, new_encoder
from fedmolar.dental.locator.views import CELL, COLUMNS, ROWS
from fedmolar.training.hardware import Hardware


def test_cells_that_agree_outvote_a_likelier_one_alone():
    boxes = torch.tensor([[0.0, 0, 10, 10], [2, 0, 12, 10], [50, 50, 60, 60]])
    box, confidence = best_box(torch.tensor([0.3, 0.2, 0.4, 0.1]).log(), boxes)
    assert box.tolist() == pytest.approx([0.8, 0, 10.8, 10])
    assert confidence == pytest.approx(0.5)


def test_finding_sees_the_same_on_hardware_with_bf16():
    views = [SimpleNamespace(pixels=np.random.default_rng(0).integers(0, 256, (ROWS * CELL, COLUMNS * CELL), np.uint8))]
    plain, newer = (new_encoder("untrained", Hardware(torch.device("cpu"), bf16), seed=0) for bf16 in (False, True))
    assert torch.equal(newer.encode(views), plain.encode(views))
    assert not torch.equal(newer.encode(views, fast=True), plain.encode(views))
