import numpy as np
import pytest

from fedmolar.models.arithmetic import Layout, difference
from fedmolar.settings import load_settings
from fedmolar.strategies import ARMS, Update

LAYOUT = Layout(trainable=("w",), batchnorm=("bn.running_var", "bn.num_batches_tracked"))
AGGREGATING = [arm for arm in ARMS if arm not in ("local", "centralized")]


def state(w, variance=1.0, count=0):
    return {"w": np.float32([w]), "bn.running_var": np.float32([variance]), "bn.num_batches_tracked": np.array(count)}


def strategy(arm, **options):
    return ARMS[arm](load_settings("paper", [f"strategy.{key}={value}" for key, value in options.items()]), LAYOUT)


def aggregate(rule, start, trained, shares=None, memory=None, extras=None):
    shares, extras = shares or [1 / len(trained)] * len(trained), extras or [0] * len(trained)
    updates = [
        Update(f"site-{index}", difference(weights, start), share, {"w": np.float32([extra])})
        for index, (weights, share, extra) in enumerate(zip(trained, shares, extras, strict=True))
    ]
    return rule.aggregate(start, updates, {} if memory is None else memory)


def steps(rule, changes):
    """How far `w` moves in each round, when the one site changes it by these amounts."""
    memory = {}
    return [aggregate(rule, state(0), [state(change)], memory=memory)["w"].item() for change in changes]


def test_fedavg_is_the_weighted_mean_with_batchnorm_and_integer_counters():
    result = aggregate(strategy("fedavg"), state(5), [state(0, 2, count=10), state(4, 6, count=21)], [0.25, 0.75])
    assert (result["w"].item(), result["bn.running_var"].item(), result["bn.num_batches_tracked"].item()) == (3, 5, 18)
    assert [array.dtype for array in result.values()] == [np.float32, np.float32, np.int64]
    assert result["bn.num_batches_tracked"].shape == ()


def test_shares_of_the_sites_present_are_rescaled():
    assert aggregate(strategy("fedavg"), state(0), [state(0), state(4)], [0.1, 0.3])["w"].item() == pytest.approx(3)


def test_fedavgm_gathers_momentum():
    assert steps(strategy("fedavgm", momentum=0.5, momentum_lr=2), [1, 1, 0]) == [2, 3, 1.5]


def test_fedadagrad():
    # v: 9, then 9 + 16, then 25 + 144.
    assert steps(strategy("fedadagrad", adaptive_lr=1, tau=3), [4, 12]) == pytest.approx([4 / (5 + 3), 12 / (13 + 3)])


def test_fedadam():
    # m: 3.5, then 1.75. v: (1 + 49) / 2 = 25, then 12.5.
    expected = [3.5 / (5 + 1), 1.75 / (12.5**0.5 + 1)]
    assert steps(strategy("fedadam", adaptive_lr=1, tau=1, beta1=0.5, beta2=0.5), [7, 0]) == pytest.approx(expected)


def test_fedyogi():
    # v: 1 + 16 / 2 = 9, then 9 - 4 / 2 = 7, since it is then above the squared change.
    expected = [4 / (3 + 1), 2 / (7**0.5 + 1)]
    assert steps(strategy("fedyogi", adaptive_lr=1, tau=1, beta1=0, beta2=0.5), [4, 2]) == pytest.approx(expected)


def test_robust_rules_ignore_an_outlier_whatever_size_it_claims():
    trained, shares = [state(w) for w in (1, 2, 4, 9, 1000)], [0.01] * 4 + [0.96]
    assert aggregate(strategy("median"), state(0), trained, shares)["w"].item() == 4
    assert aggregate(strategy("trimmed_mean", trim=0.2), state(0), trained, shares)["w"].item() == 5


def test_scaffold_moves_its_control_by_the_share_of_all_sites():
    rule, memory = strategy("scaffold"), {}
    assert rule.broadcast(state(0), memory)["w"].item() == 0
    aggregate(rule, state(0), [state(1), state(1)], [0.25, 0.25], memory, extras=[4, 8])
    assert rule.broadcast(state(0), memory)["w"].item() == 3


@pytest.mark.parametrize(
    ("arm", "options", "sites"),
    [
        ("fedavgm", {"momentum": 0, "momentum_lr": 1}, 5),
        ("trimmed_mean", {"trim": 0}, 5),
        ("median", {}, 2),
        ("scaffold", {}, 5),
        ("cyclic", {}, 1),
        *(
            (arm, {"adaptive_lr": 2_000_000, "tau": 1_000_000, "beta1": 0, "beta2": 0.9999999}, 5)
            for arm in ("fedadam", "fedyogi", "fedadagrad")
        ),
    ],
)
def test_reduction_to_fedavg(arm, options, sites):
    trained = [state(w, variance=abs(w)) for w in np.random.default_rng(0).normal(size=sites)]
    expected = aggregate(strategy("fedavg"), state(1), trained)
    for name, array in aggregate(strategy(arm, **options), state(1), trained).items():
        assert array == pytest.approx(expected[name], rel=1e-4)


@pytest.mark.parametrize("arm", AGGREGATING)
def test_no_rule_makes_a_variance_negative(arm):
    rule, rng, memory, weights = (
        strategy(arm, momentum=0.99, adaptive_lr=10),
        np.random.default_rng(1),
        {},
        state(0, 100),
    )
    for _ in range(10):
        variance = weights["bn.running_var"].item()
        trained = [state(rng.normal(), variance * rng.uniform(0.01, 0.3), count=3) for _ in range(5)]
        weights = aggregate(rule, weights, trained, memory=memory)
        assert weights["bn.running_var"].item() > 0
        assert weights["bn.num_batches_tracked"].dtype == np.int64
