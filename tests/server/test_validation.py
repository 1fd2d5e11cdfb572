"""Real sites validate finished models, on a federation in memory."""

import json
import re
from functools import partial

import pytest

import fedmolar
from fedmolar.api.validate import read_models, report_on_job
from fedmolar.data.checks import all_for_testing
from fedmolar.dental.phantoms import write_cohort
from fedmolar.models.architecture import Architecture
from fedmolar.models.tensor_files import load_arrays
from fedmolar.protocol.envelopes import Envelope
from fedmolar.protocol.federation import SiteFailure
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.protocol.tasks import ScoreFrozen, TrainRound
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.runs.provenance import new_run_info
from fedmolar.server.coordinator import conduct_study
from fedmolar.server.validation import Validator
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from support.finished import confusion, finished_model, predicted, reported
from support.memory import real_sites

pytestmark = pytest.mark.usefixtures("undrawn")
SITES = ("site-1", "site-2")


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    folder, phantoms = tmp_path_factory.mktemp("sites"), PhantomSettings(sites=2, scale=0.15)
    return {site: write_cohort(folder / site, phantoms, only=[site]) for site in SITES}


class Job:
    def __init__(self, folder, manifests, policies, model=None, **settings):
        self.folder, first = folder, manifests["site-1"]
        paths = [
            finished_model(folder, first, **model or {}),
            finished_model(folder, first, seed=1, size=48, model="fedprox"),
        ]
        self.files = read_models(paths, allow_imports=())
        chosen = all_for_testing(load_settings(overrides={"analysis.pictures": False} | settings), SITES)
        self.plan = StudyPlan(id="study", sites=SITES, settings=chosen, models=self.files.values())
        texts = {site: f"manifest: {manifests[site]}\n{text}" for site, text in zip(SITES, policies, strict=True)}
        self.federation = real_sites(folder, self.plan, **texts)

    def run(self):
        """Returns why it failed, if it did."""
        self.server = RunFolder(self.folder / "server")
        self.server.work.mkdir(parents=True)
        for path, model in self.files.items():
            (self.server.work / model.file_name).write_bytes(path.read_bytes())
        progress = Progress(self.server, new_run_info(self.plan.settings, simulated=False))
        validator = partial(Validator, models=self.server.work)
        return conduct_study(self.plan, self.server, self.federation, progress, validator)

    def results(self):
        assert self.run() is None
        return fedmolar.open_run(report_on_job(self.server, self.files, self.folder / "out").path)

    def sent(self, site):
        log = (self.folder / site / "fedmolar-data" / "sent.jsonl").read_text()
        return [json.loads(line) for line in log.splitlines()]

    def ask(self, request, arrays):
        return self.federation.exchange(request.task, ["site-1"], Envelope(request, ["site-1"], arrays).pack()).record


@pytest.mark.parametrize("levels", [("summaries", "cases"), ("histograms", "histograms"), ("cases", "cases")])
def test_every_level_gives_the_counts_of_predict_and_sends_no_more_than_it_allows(cli, manifests, tmp_path, levels):
    job = Job(tmp_path, manifests, [f"sharing: {level}" for level in levels])
    results = job.results()
    assert (results.predictions is not None) == (levels == ("cases", "cases"))
    for site, level in zip(SITES, levels, strict=True):
        own = fedmolar.open_run(tmp_path / site / "fedmolar-data" / "studies" / "study")
        for path, model in job.files.items():
            expected = confusion(predicted(cli, path, manifests[site], tmp_path / f"{site}-{model.name}.csv"))
            assert reported(results.metrics, model.name, site) == expected == reported(own.metrics, model.name, site)
        parts = {part for entry in job.sent(site) for part in entry["sent"]}
        assert ("scores" in parts, "cases" in parts) == (level == "cases",) * 2
        assert level != "summaries" or parts == {"description", "counts", "curve", "cost", "summaries"}
        assert not any("weights" in entry or ".png" in json.dumps(entry) for entry in job.sent(site))
    assert results.metrics.query("site == 'all'")["auc"].notna().all()
    assert len(results.table("comparisons"))


@pytest.mark.parametrize("small", [[1], [0, 1]])
def test_a_site_with_too_few_cases_of_a_class_sends_no_counts(manifests, tmp_path, small):
    job = Job(tmp_path, manifests, [f"min_cases: {500 if place in small else 1}" for place in (0, 1)])
    results = job.results()
    assert "true_positives" not in json.dumps(job.sent("site-2"))
    assert results.metrics.query("site == 'site-2'")["note"].str.contains("withheld").tolist() == [True, True]
    assert "There are no results from" in results.report.read_text()


def test_with_a_quorum_a_site_lost_on_the_way_counts_for_no_model(manifests, tmp_path):
    def lose(exchange):
        if exchange.sites == ["site-2"] and exchange.request.get("model") == "fedprox":
            raise SiteFailure(exchange.sites, "lost its connection.")

    job = Job(tmp_path, manifests, ["sharing: cases"] * 2, **{"federation.quorum": 1})
    job.federation.before = lose
    assert set(job.results().predictions["site"]) == {"site-1"}


def test_crops_of_another_recipe_are_refused_before_a_model_is_sent(manifests, tmp_path):
    cut = manifests["site-2"].with_name("cut.csv")
    header, *rows = manifests["site-2"].read_text().splitlines()
    cut.write_text("\n".join([f"{header},crop_recipe", *(f"{row},paper" for row in rows)]))
    job = Job(tmp_path, manifests | {"site-2": cut}, ["", ""], model={"crop_recipe": "authors"})
    assert "the images of site site-2 were cut with paper" in job.run()
    assert not job.federation.exchanges("ScoreFrozen")


def test_a_site_does_only_what_the_validation_names(manifests, tmp_path):
    job = Job(tmp_path, manifests, ["", ""])
    first, second = (load_arrays(path) for path in job.files)
    training = Training(arm="fedavg", variant="default", fold=0, seed=0)
    train = TrainRound(training=training, architecture=Architecture(name=job.plan.settings.model.name))
    assert "no part of this validation" in job.ask(train, first)["site-1"]["error"]
    assert "not those that the job names" in job.ask(ScoreFrozen(model="fedavg"), second)["site-1"]["error"]

    design = Architecture(name="support.own_code:tiny_network")
    models = [
        model.model_copy(update={"info": model.info.model_copy(update={"design": design})}) for model in job.plan.models
    ]
    job.federation = real_sites(
        tmp_path, job.plan.model_copy(update={"models": models}), **{"site-1": f"manifest: {manifests['site-1']}"}
    )
    assert "allow_imports" in job.ask(ScoreFrozen(model="fedavg"), first)["site-1"]["error"]


def test_a_site_validates_only_the_models_that_it_has_approved(tmp_path, manifests, cli):
    def refusal(folder, **model):
        job = Job(folder, manifests, ["require_approval: true\nrequire_secure_sum: true", ""], model)
        told = job.ask(ScoreFrozen(model="fedavg"), {})["site-1"]["error"]
        return job, re.search("the study ([0-9a-f]{32}), which it has not approved", told)[1]

    job, code = refusal(tmp_path)
    shown = cli("site", tmp_path / "site-1", "--approve", code).out
    assert all(model.weights_hash in shown for model in job.plan.models)
    job.federation.clients["site-1"].context.plan = job.plan.model_copy(update={"id": "tried again"})
    assert job.run() is None
    assert refusal(tmp_path, threshold=0.5)[1] != code


@pytest.mark.parametrize(
    ("policy", "cause"), [("", "refuses to score all its cases"), ("require_approval: true", "has not approved")]
)
def test_a_site_with_a_budget_validates_nothing_unasked(tmp_path, manifests, policy, cause):
    job = Job(tmp_path, manifests, [f"max_epsilon: 8\n{policy}", ""])
    assert cause in job.ask(ScoreFrozen(model="fedavg"), {})["site-1"]["error"]
