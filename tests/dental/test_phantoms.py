import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.phantoms.cohort import draw_site
from fedmolar.settings.schema import ImageSettings, PhantomSettings


@pytest.fixture(scope="module")
def sites():
    return [list(draw_site(index, PhantomSettings(scale=0.5))) for index in range(8)]


def overlap(cases):
    return np.array([case.label != "1" for case in cases])


def test_sizes_and_label_skew_follow_table_1(sites):
    assert [len(site) for site in sites] == pytest.approx(
        [n / 2 for n in (650, 650, 619, 651, 793, 613, 759, 681)], abs=1
    )
    shares = [100 * overlap(site).mean() for site in sites]
    assert shares == pytest.approx([12.3, 40.6, 35.9, 40.4, 39.0, 34.6, 34.3, 36.0], abs=0.3)


def test_most_patients_have_two_molars_with_correlated_labels(sites):
    cases = [case for site in sites for case in site]
    table = pd.DataFrame(
        {"patient": [c.patient for c in cases], "tooth": [c.tooth for c in cases], "y": overlap(cases)}
    )
    by_patient = table.pivot(index="patient", columns="tooth", values="y")
    pairs = by_patient.dropna().astype(float)
    assert len(pairs) > len(by_patient) / 2
    assert 0.35 < pairs[38].corr(pairs[48]) < 0.55


def test_the_label_follows_the_geometry(sites):
    assert all(roc_auc_score(overlap(site), [case.anatomy.depth for case in site]) > 0.85 for site in sites)


@pytest.mark.parametrize("clahe", [False, True])
def test_the_label_cannot_be_read_from_brightness(sites, clahe):
    aucs = []
    for site in sites:
        images = [preprocess(case.image, ImageSettings(size=64)) if clahe else case.image for case in site]
        features = [[image.mean(), image.std(), *np.percentile(image, [0, 1, 10, 50, 90, 99, 100])] for image in images]
        model = make_pipeline(StandardScaler(), LogisticRegression())
        aucs.append(cross_val_score(model, features, overlap(site), scoring="roc_auc", cv=3).mean())
    assert np.mean(aucs) < 0.57


def test_a_site_is_the_same_whoever_else_is_drawn(tmp_path):
    settings = PhantomSettings(sites=3, scale=0.01)
    whole = pd.read_csv(write_cohort(tmp_path / "all", settings))
    alone = pd.read_csv(write_cohort(tmp_path / "one", settings, only=["site-3"]))
    assert alone.equals(whole[whole["site"] == "site-3"].reset_index(drop=True))
    assert (tmp_path / "all" / alone["image"][0]).read_bytes() == (tmp_path / "one" / alone["image"][0]).read_bytes()
