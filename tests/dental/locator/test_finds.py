from fedmolar.dental.locator.finds import Find, tally
from fedmolar.dental.shapes import Box

BOX, HALF, LESS = Box(0, 0, 10, 10), Box(0, 0, 10, 5), Box(0, 0, 10, 4.9)


def test_a_hit_is_found_and_overlaps_by_half():
    sides = [(0.9, BOX), (0.5, HALF), (0.9, LESS), (0.9, None), (0.4, BOX), (0.1, BOX), (0.1, None)]
    assert tally((Find(38, BOX, confidence), marked) for confidence, marked in sides) == (5, 4, 2)
