import numpy as np
import torch

from fedmolar.dental.locator.fitting import reframe, tally
from fedmolar.dental.locator.model import Find
from fedmolar.dental.shapes import Box, box_around_mask


def test_boxes_move_with_their_cells_and_an_absent_one_stays_absent():
    torch.manual_seed(0)
    views = torch.zeros(12, 1, 100, 200)
    views[..., 40:60, 60:100] = 1
    boxes = torch.tensor([[0.3, 0.4, 0.5, 0.6]] * 11 + [[np.nan] * 4])
    moved_views, moved = reframe(views, boxes)
    seen = [box_around_mask(view[0].numpy() > 0.5) for view in moved_views[:11]]
    np.testing.assert_allclose(moved[:11].numpy() * (200, 100, 200, 100), seen, atol=0.6)
    assert moved[:11].std(0).min() > 0.02
    assert moved[11].isnan().all()


def test_a_hit_is_found_and_overlaps_by_half():
    box, half, less = Box(0, 0, 10, 10), Box(0, 0, 10, 5), Box(0, 0, 10, 4.9)
    sides = [(0.9, box), (0.5, half), (0.9, less), (0.9, None), (0.4, box), (0.1, box), (0.1, None)]
    assert tally([(Find(38, box, confidence), marked) for confidence, marked in sides]) == (5, 4, 2)
