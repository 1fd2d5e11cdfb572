import pytest
import torch

from fedmolar.dental.locator.network import best_box


def test_cells_that_agree_outvote_a_likelier_one_alone():
    boxes = torch.tensor([[0.0, 0, 10, 10], [2, 0, 12, 10], [50, 50, 60, 60]])
    box, confidence = best_box(torch.tensor([0.3, 0.2, 0.4, 0.1]).log(), boxes)
    assert box.tolist() == pytest.approx([0.8, 0, 10.8, 10])
    assert confidence == pytest.approx(0.5)
