import numpy as np

from fedmolar.flare.privacy import filtered
from fedmolar.settings.schema import PrivacySettings

UPDATE = {"head": np.array([0.001, -0.002, 0.003, -0.004], np.float32), "stem": np.zeros(100, np.float32)}


def test_frozen_weights_do_not_count_towards_the_percentile():
    sent = filtered(UPDATE, 1, PrivacySettings(filter="percentile", args={"percentile": 50}), {"stem"})
    np.testing.assert_allclose(sent["head"], [0, 0, 0.003, -0.004])


def test_frozen_weights_gain_no_noise_and_nothing_passes_unfiltered_under_their_names():
    settings = PrivacySettings(filter="svt", args={"fraction": 1.0})
    assert filtered(UPDATE, 1, settings)["stem"].any()
    assert not filtered(UPDATE | {"stem": np.ones(100, np.float32)}, 1, settings, {"stem"})["stem"].any()
