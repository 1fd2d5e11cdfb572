"""Three hospitals of about 100 crops, of which a tenth is too few to report on."""

import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar.api.submit import submit_study
from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import RunFailed
from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.protocol.tasks import Describe, SumCounts, SumFigures, Summarize
from fedmolar.runs.records import Records
from fedmolar.settings.schema import PhantomSettings
from support.commands import table
from support.hospitals import SITES, Hospitals, study
from support.memory import FROZEN, TINY_NETWORK

NETWORK = {"model__name": TINY_NETWORK, "train__rounds": 1, "arms": ["local", "fedavg"], "split__folds": 10}


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    phantoms = PhantomSettings(sites=4, scale=0.17)
    return {site: write_cohort(tmp_path_factory.mktemp(site), phantoms, only=[site]) for site in (*SITES, "site-4")}


@pytest.fixture
def hospitals(tmp_path, manifests, monkeypatch):
    sites = Hospitals(tmp_path / "hosts", manifests, allow_imports=[TINY_NETWORK], min_cases=5)
    monkeypatch.setattr("fedmolar.api.submit.connect", sites.connect)
    return sites


def sent_by(hospitals, site):
    return [json.loads(line)["sent"] for line in (hospitals.own_folder(site) / "sent.jsonl").read_text().splitlines()]


def test_small_sites_count_in_one_auc_and_none_of_them_sends_a_figure_to_subtract(hospitals, cli, tmp_path, undrawn):
    hospitals.set_policy("site-2", allow_imports=[TINY_NETWORK], sharing="cases")  # It would gladly send all.
    run = submit_study(tmp_path, tmp_path / "run", study(**NETWORK).settings, SITES)
    aucs, pairs = {"fedavg": [], "local": []}, []
    for site in SITES:
        context = hospitals.federation.clients[site]
        for result in Records(context.run_folder(site)).results():
            scores = result.scores[site]
            test = np.array(scores.split) == "test"
            labels = context.data(site).labels[scores.case][test]
            aucs[result.training.arm].append(roc_auc_score(labels, np.array(scores.logit)[test]))
        pairs.append(labels.sum() * (1 - labels).sum())
        sent = sent_by(hospitals, site)
        assert not {"summaries", "histograms", "placements", "cases", "scores"} & {part for one in sent for part in one}
        assert {count["split"] for one in sent for count in one.get("counts", ())} <= {"train"}
        assert "validation_" not in "".join(
            name for one in sent for point in one.get("curve", ()) for name, value in point.items() if value is not None
        )
    found = (
        table(run.path, "tables/metrics.csv").query("split == 'test' and site == '3 sites together'").set_index("model")
    )
    assert found.at["fedavg", "auc"] == pytest.approx(np.average(aucs["fedavg"], weights=pairs))
    assert found.at["local:3 sites together", "auc"] == pytest.approx(np.average(aucs["local"], weights=pairs))
    assert found.at["fedavg", "auc_low"] < found.at["fedavg", "auc_high"]
    assert "site-1, site-2, site-3 report as one" in (run.path / "report.html").read_text()
    with pytest.raises(SiteFailure):
        hospitals.ask("site-2", Summarize())

    # As a run folder may be whose sites withheld everything.
    (sent,) = run.read_shared().values()
    keys = ("variant", "fold", "seed", "split")
    sent["summaries"]["groups"] = [
        {key: one[key] for key in keys} | {"withheld": "few"} for one in sent["summaries"]["groups"]
    ]
    (run.path / "shared.json").write_text(json.dumps({"site-1": sent}))
    outcome = cli("report", run.path)
    assert (outcome.code, "no test result" in outcome.err) == (1, True), outcome.text


def test_a_large_site_that_the_pool_does_not_need_keeps_its_own_figures(hospitals):
    for site in ("site-2", "site-3", "site-4"):
        hospitals.set_policy(site, min_cases=1)
    plan = study((*SITES, "site-4"), **FROZEN, arms=["exact"], split__fold=[0, 1], privacy__secure_sum=True)
    assert hospitals.conduct(plan) is None
    own, pool = hospitals.run.read_shared()
    assert own != "site-1" and pool == "3 sites together"


@pytest.mark.parametrize("sites", [SITES, SITES[:2]])
def test_a_study_that_can_give_no_result_is_refused_before_it_trains(hospitals, tmp_path, sites):
    with pytest.raises(RunFailed, match="can give no result"):
        submit_study(tmp_path, tmp_path / "run", study(**NETWORK | {"split__folds": 50}).settings, sites)
    assert not hospitals.federation.exchanges("TrainRound")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([Describe()], SumCounts(sites=SITES)),
        ([], SumCounts(sites=SITES[:2])),
        ([], SumCounts(sites=["site-1", "nobody", "no one"])),
        ([SumCounts(sites=SITES)], SumCounts(sites=["site-1", "site-2", "site-4"])),
        ([SumCounts(sites=SITES)], SumFigures(sites=SITES)),
    ],
)
def test_a_site_joins_no_pool_from_which_its_figures_could_be_taken(hospitals, first, second):
    hospitals.start_job(study((*SITES, "site-4"), **NETWORK))
    hospitals.agree_on_keys()
    for request in first:
        hospitals.ask("site-1", request)
    with pytest.raises(SiteFailure, match=r"joins one pool|changed request|not scored every model"):
        hospitals.ask("site-1", second)
