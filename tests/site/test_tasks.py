import json
from pkgutil import resolve_name

import pytest

from fedmolar.models.architecture import Architecture
from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.protocol.tasks import REQUESTS, TrainRound
from fedmolar.site.tasks import HANDLERS
from support.hospitals import study
from support.memory import FROZEN


def test_every_request_has_a_handler():
    assert {request for request, _ in HANDLERS} == set(REQUESTS.values())
    assert all(callable(resolve_name(f"fedmolar.site.{name}")) for name in HANDLERS.values())


def test_a_task_of_the_other_learner_is_refused_and_logged_under_its_own_name(hospitals):
    hospitals.start_job(plan := study(["site-1"], **FROZEN, arms=["local"]))
    request = TrainRound(training=plan.trainings(plan.sites)[0], architecture=Architecture(name="small_resnet"))
    with pytest.raises(SiteFailure, match="TrainRound is no task for this kind of model"):
        hospitals.ask("site-1", request)
    assert json.loads((hospitals.own_folder("site-1") / "sent.jsonl").read_text())["task"] == "TrainRound"
