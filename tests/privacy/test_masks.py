import numpy as np
import pytest
from scipy.stats import chisquare

from fedmolar.privacy.fixed_point import CASE_SUMS, WEIGHTS
from fedmolar.privacy.masks import BadMessage, MaskedSum, Masker, MasksRemain, flatten, new_key_pair, unflatten

SITES = ["a", "b", "c", "d"]


@pytest.fixture(scope="module")
def maskers():
    keys = {site: new_key_pair() for site in SITES}
    return [Masker(site, keys[site][0], {name: public for name, (_, public) in keys.items()}) for site in SITES]


def total_of(messages, size, form=WEIGHTS):
    total = MaskedSum(size, form)
    for message in messages:
        total.add(message)
    return total.reveal()


@pytest.mark.parametrize("form", [WEIGHTS, CASE_SUMS])
@pytest.mark.parametrize("size", [1, 2**18, 2**18 + 5])
def test_the_masks_cancel(maskers, form, size):
    values = np.random.default_rng(size).integers(-1000, 1000, (4, size)) / 8
    messages = [masker.mask(own, form, "round") for masker, own in zip(maskers, values, strict=True)]
    np.testing.assert_array_equal(total_of(messages[::-1], size, form), values.sum(0))


def test_a_message_of_zeros_is_uniform_and_repeats_nothing(maskers):
    messages = [maskers[0].mask(np.zeros(2**18 + 1000), WEIGHTS, binding) for binding in "xy"]
    words = np.concatenate([piece.ravel() for message in messages for piece in message.values()])
    assert np.count_nonzero(np.diff(np.sort(words)) == 0) < 2
    assert chisquare(np.bincount(words.view(np.uint8))).pvalue > 1e-9


@pytest.mark.parametrize("bindings", ["xxxy", "xxx"])
def test_another_binding_or_a_missing_site_reveals_nothing(maskers, bindings):
    messages = [masker.mask(np.ones(3), WEIGHTS, binding) for masker, binding in zip(maskers, bindings, strict=False)]
    with pytest.raises(MasksRemain):
        total_of(messages, 3)


@pytest.mark.parametrize("piece", [np.zeros((1, 4)), np.zeros((1, 5), np.uint64)])
def test_a_message_of_the_wrong_form_is_refused(piece):
    with pytest.raises(BadMessage):
        MaskedSum(3, WEIGHTS).add({"masked-0": piece})


def test_flattening_can_be_undone():
    arrays = {"w": np.float32([[1, 2], [3, 4]]), "counter": np.array(7)}
    np.testing.assert_equal(unflatten(flatten(arrays), arrays), arrays)
