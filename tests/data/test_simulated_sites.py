import numpy as np
import pandas as pd
import pytest

from fedmolar.data.splits import deal_sites
from fedmolar.settings.schema import DataSettings

PATIENTS = np.repeat(np.arange(600), 2)
CASES = pd.DataFrame({"patient": PATIENTS.astype(str), "label": (PATIENTS % 3 == 0).astype(int)})


def deal(skew, seed=0, cases=CASES, alpha=0.5):
    return cases.assign(site=deal_sites(cases, 4, DataSettings(skew=skew, alpha=alpha), seed))


@pytest.mark.parametrize("skew", ["none", "label", "size"])
@pytest.mark.parametrize("seed", range(3))
def test_whole_patients_go_to_every_site_whatever_the_row_order(skew, seed):
    dealt = deal(skew, seed, alpha=0.01)
    assert dealt.groupby("patient")["site"].nunique().max() == 1
    assert sorted(set(dealt["site"])) == ["site-1", "site-2", "site-3", "site-4"]
    assert dealt.groupby("site")["patient"].nunique().min() >= 5
    assert deal(skew, seed, CASES.sample(frac=1, random_state=1), alpha=0.01).sort_index().equals(dealt)
    assert not deal(skew, seed + 1, alpha=0.01).equals(dealt)


def test_an_even_deal_is_even_in_size_and_class():
    assert deal("none").groupby("site")["label"].agg(["size", "sum"]).to_numpy().tolist() == [[300, 100]] * 4


def test_each_skew_moves_what_it_names():
    def spread(skew, alpha=0.5):
        sites = [deal(skew, seed, alpha=alpha).groupby("site")["label"].agg(["size", "mean"]) for seed in range(8)]
        return np.mean([table.std() for table in sites], axis=0)

    (sizes, rates), (_, label_rates), (_, mild_rates) = spread("size"), spread("label"), spread("label", alpha=1000)
    assert sizes > 150
    assert label_rates > 0.2 > 0.1 > rates
    assert mild_rates < 0.03
