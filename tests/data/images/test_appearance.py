import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis

from fedmolar.data.images.appearance import TRAITS, Appearance, pool, traits_of


def correlated(rng, rows):
    return 5 + rng.standard_normal((rows, TRAITS)) @ np.triu(np.ones((TRAITS, TRAITS)))


def test_the_sites_sums_give_the_distance_among_all_their_images():
    rng = np.random.default_rng(0)
    traits, new = correlated(rng, 150), correlated(rng, 5)
    pooled = pool(map(Appearance.of, np.split(traits, [7, 90])))
    expected = [mahalanobis(row, traits.mean(0), np.linalg.inv(np.cov(traits.T))) ** 2 for row in new]
    ratios = pooled.strangeness(new) / expected
    np.testing.assert_allclose(ratios, ratios[0])
    assert pool(map(Appearance.of, np.split(traits[:99], [7]))) is None


@pytest.mark.parametrize("images", [100, 2000])
def test_the_limit_is_a_widened_99th_percentile_however_many_images_there_are(images):
    rng = np.random.default_rng(0)
    strangeness = [Appearance.of(correlated(rng, images)).strangeness(correlated(rng, 300)) for _ in range(40)]
    assert np.quantile(strangeness, 0.99) == pytest.approx(1 / 1.45, rel=0.08)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (64, 64)])
def test_a_flat_image_of_any_shape_has_finite_traits(shape):
    traits = traits_of(np.zeros(shape, np.uint8))
    assert traits.shape == (TRAITS,) and np.isfinite(traits).all()
