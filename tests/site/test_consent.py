import pandas as pd
import pytest

from fedmolar.dental.phantoms import write_cohort
from fedmolar.protocol.envelopes import Envelope, SiteFailure, unpack_answers
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.tasks import Describe
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from support.memory import real_sites


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), PhantomSettings(sites=1, scale=0.1))


def meet(folder, cohort, arm, positives, policy=""):
    """Ask a real site with so many positive training cases to describe itself."""
    cases = pd.read_csv(cohort, dtype=str).drop(columns=["patient", "site"]).assign(split="train")
    cases["image"] = [str(cohort.parent / image) for image in cases["image"]]
    cases["label"] = [int(place < positives) for place in range(len(cases))]
    cases.loc[len(cases) - 8 :, ["label", "split"]] = [
        [label, s] for label in (0, 1, 0, 1) for s in ("validation", "test")
    ]
    cases[["image", "label", "split"]].to_csv(folder / "manifest.csv", index=False)
    settings = load_settings("exact", [f"arms=[{arm}]"])
    federation = real_sites(
        folder,
        StudyPlan(settings=settings, sites=["north", "south"]),
        north=f"manifest: ../../manifest.csv\none_image_per_patient: true\n{policy}",
    )
    packet = federation.exchange("describe", ["north"], Envelope(Describe(), ["north"]).pack())
    return unpack_answers(packet, Describe(), ["north"])["north"].reply.description


@pytest.mark.parametrize("sharing", ["summaries", "cases"])
def test_a_rare_class_is_refused_since_the_sums_give_its_mean_features(tmp_path, cohort, sharing):
    with pytest.raises(SiteFailure, match="fewer than 5 training cases of one class"):
        meet(tmp_path, cohort, "exact", positives=4, policy=f"min_cases: 5\nsharing: {sharing}")


@pytest.mark.parametrize(("arm", "positives"), [("exact", 0), ("exact", 5), ("local", 4)])
def test_none_of_a_class_or_enough_or_another_arm_is_accepted(tmp_path, cohort, arm, positives):
    assert meet(tmp_path, cohort, arm, positives, policy="min_cases: 5").training_cases[0] > 40


def test_code_runs_only_if_the_site_allows_it_by_name(tmp_path, cohort):
    arm, policy = '"support.own_code:Staggered"', 'allow_imports: ["support.own_code:{}"]'
    with pytest.raises(SiteFailure, match="Staggered, which is not in the site's allow_imports"):
        meet(tmp_path, cohort, arm, positives=20, policy=policy.format("Waits"))
    assert meet(tmp_path, cohort, arm, positives=20, policy=policy.format("Staggered")).training_cases[0] > 40


def test_personal_heads_need_a_site_that_shares_local_models(tmp_path, cohort):
    with pytest.raises(SiteFailure, match="share_local_models"):
        meet(tmp_path, cohort, "exact_personal", positives=20)
    assert meet(tmp_path, cohort, "exact_personal", positives=20, policy="share_local_models: true").shares_models
