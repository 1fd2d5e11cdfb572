"""Real sites validate finished models, on a federation in memory."""

import json
import re

import numpy as np
import pytest

import fedmolar
from fedmolar.api.validate import read_models
from fedmolar.dental.phantoms import write_cohort
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import Origin, SiteUse
from fedmolar.models.tensor_files import load_arrays, prefixed
from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.tasks import Describe, Propose, Score, TrainRound
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.folder import RunFolder
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from support.finished import confusion, finished_model, predicted, reported
from support.hospitals import Hospitals

pytestmark = pytest.mark.usefixtures("undrawn")
SITES = ("site-1", "site-2")


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    folder, phantoms = tmp_path_factory.mktemp("sites"), PhantomSettings(sites=2, scale=0.15)
    return {site: write_cohort(folder / site, phantoms, only=[site]) for site in SITES}


@pytest.fixture(scope="module")
def files(tmp_path_factory, manifests):
    folder, first = tmp_path_factory.mktemp("models"), manifests["site-1"]
    paths = [finished_model(folder, first), finished_model(folder, first, seed=1, size=48, model="fedprox")]
    return read_models(paths, allow_imports=())


@pytest.fixture
def hospitals(tmp_path, manifests):
    return Hospitals(tmp_path, manifests)


def validation(files, first=None, **settings):
    """`first` changes the description of the first model."""
    one, other = files.values()
    models = [one.model_copy(update={"info": one.info.model_copy(update=first)}), other]
    chosen = load_settings(overrides={"analysis.pictures": False, "federation.test_only": SITES} | settings)
    return StudyPlan(id="study", sites=SITES, settings=chosen, models=models)


def conduct(hospitals, plan, files, **options):
    return hospitals.conduct(plan, files={model.file_name: path for path, model in files.items()}, **options)


def results(hospitals, plan, files, **options):
    assert conduct(hospitals, plan, files, **options) is None
    complete_run(hospitals.run, out := RunFolder(hospitals.folder / "out"), hospitals.run.read_info())
    return fedmolar.open_run(out.path)


def sent(hospitals, site):
    return [json.loads(line) for line in (hospitals.own_folder(site) / "sent.jsonl").read_text().splitlines()]


def refusal(hospitals, plan, request=None, weights=None):
    hospitals.start_job(plan)
    with pytest.raises(SiteFailure) as failure:
        hospitals.ask("site-1", request or Propose(), prefixed("model", weights or {}))
    return failure.value.cause


@pytest.mark.parametrize("levels", [("summaries", "cases"), ("histograms", "histograms"), ("cases", "cases")])
def test_every_level_gives_the_counts_of_predict_and_sends_no_more_than_it_allows(cli, hospitals, files, levels):
    for site, level in zip(SITES, levels, strict=True):
        hospitals.set_policy(site, sharing=level)
    own_reports = "summaries" in levels  # They are the same at every level.
    found = results(hospitals, validation(files), files, reports=own_reports)
    assert (found.predictions is not None) == (levels == ("cases", "cases"))
    for site, level in zip(SITES, levels, strict=True):
        for path, model in files.items():
            table = predicted(cli, path, hospitals.manifests[site], hospitals.folder / f"{site}-{model.name}.csv")
            assert reported(found.metrics, model.name, site) == confusion(table)
            if own_reports:
                own = fedmolar.open_run(hospitals.own_folder(site) / "studies" / "study")
                assert reported(own.metrics, model.name, site) == confusion(table)
        log = sent(hospitals, site)
        parts = {part for entry in log for part in entry["sent"]}
        assert ("scores" in parts, "cases" in parts) == (level == "cases",) * 2
        assert not any("weights" in entry or ".png" in json.dumps(entry) for entry in log)
        if level == "summaries":
            assert parts == {"description", "counts", "curve", "cost", "summaries"}
            assert [entry["task"] for entry in log][:5] == ["Propose", "Describe", "Score", "Score", "Summarize"]
    assert found.metrics.query("site == 'all'")["auc"].notna().all()
    assert len(found.table("comparisons"))


def test_a_site_with_too_few_cases_of_a_class_sends_no_counts(hospitals, files):
    hospitals.set_policy("site-2", min_cases=500)
    found = results(hospitals, validation(files), files)
    assert "true_positives" not in json.dumps(sent(hospitals, "site-2"))
    assert found.metrics.query("site == 'site-2'")["note"].str.contains("withheld").tolist() == [True, True]
    assert "There are no results from site-2" in found.report.read_text()
    hospitals.set_policy("site-1", min_cases=500)
    assert "can give no result" in conduct(hospitals, validation(files).model_copy(update={"id": "other"}), files)


@pytest.mark.parametrize("model", ["fedavg", "fedprox"])
def test_with_a_quorum_a_site_lost_on_the_way_counts_for_no_model(hospitals, files, model):
    def lose(exchange):
        if exchange.sites == ["site-2"] and exchange.is_about(arm=f"finished/{model}"):
            raise SiteFailure(exchange.sites, "lost its connection.")

    for site in SITES:
        hospitals.set_policy(site, sharing="cases")
    found = results(hospitals, validation(files, **{"federation.quorum": 1}), files, before=lose)
    assert set(found.predictions["site"]) == {"site-1"}


def test_crops_of_another_recipe_are_refused_before_a_model_is_sent(hospitals, files):
    cut = hospitals.manifests["site-2"].with_name("cut.csv")
    header, *rows = hospitals.manifests["site-2"].read_text().splitlines()
    cut.write_text("\n".join([f"{header},crop_recipe", *(f"{row},paper" for row in rows)]))
    hospitals.set_policy("site-2", manifest=str(cut))
    told = conduct(hospitals, validation(files, {"crop_recipe": "authors"}), files)
    assert "the images of site site-2 were cut with paper" in told
    assert not hospitals.federation.exchanges("Score")


def test_a_site_does_only_what_the_validation_names(hospitals, files):
    plan, (first, second) = validation(files), map(load_arrays, files)
    about = {"training": plan.trainings(SITES)[0], "architecture": plan.models[0].design}
    score = Score(**about, weights="sent")
    assert "is only scored" in refusal(hospitals, plan, TrainRound(**about), first)
    assert "not those that the study names" in refusal(hospitals, plan, score, second)
    same_bytes = {name: array.view(np.int32) if array.dtype == np.float32 else array for name, array in first.items()}
    assert "of the wrong type" in refusal(hospitals, plan, score, same_bytes)
    own_code = validation(files, {"design": Architecture(name="support.own_code:tiny_network")})
    assert "allow_imports" in refusal(hospitals, own_code)
    assert "every case a test case" in refusal(hospitals, validation(files, **{"federation.test_only": SITES[1:]}))


def test_a_site_validates_only_the_models_that_it_has_approved(hospitals, files, cli):
    def code(plan):
        return re.search("--approve ([0-9a-f]{32}) --unbounded", refusal(hospitals, plan))[1]

    hospitals.set_policy("site-1", max_epsilon=8)
    plan = validation(files)
    assert "not accounted (max_epsilon)" in refusal(hospitals, plan)
    hospitals.set_policy("site-1", require_approval=True, require_secure_sum=True)
    shown = cli("site", hospitals.folder / "site-1", "--approve", approved := code(plan), "--unbounded").out
    assert all(model.weights_hash in shown for model in plan.models)
    assert conduct(hospitals, plan, files) is None
    assert code(validation(files, {"threshold": 0.5})) != approved


def test_a_site_refuses_a_model_that_names_the_plain_hash_of_its_data_unless_that_would_be_a_leak(hospitals, files):
    """A simulation's model does so, and one of 0.2.0. The server knows only the site's keyed hash."""
    hospitals.start_job(validation(files, {}))
    own = hospitals.federation.clients["site-1"].data("site-1").data_hash
    origin = Origin(sites=[SiteUse(data_hash=own, site="site-1", seed=0, folds=10, fold=0)])
    plan = validation(files, {"origin": origin})
    assert "was trained or tuned on cases of site-1" in refusal(hospitals, plan, Describe())
    bounded = validation(files, {"origin": origin}, privacy={"bounded": True, "epsilon": 4})
    for changes in (
        {"allow_training_images": True},
        {"id": "2", "settings": bounded.settings, "models": plan.models[:1]},
    ):
        hospitals.start_job(StudyPlan.model_validate(plan.model_dump() | changes))
        assert hospitals.ask("site-1", Describe()).reply.description.data_hash != own
