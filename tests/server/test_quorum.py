"""Studies in which a site misbehaves."""

import pytest

from fedmolar.errors import RunFailed
from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.runs.model_files import read_model_info
from support.commands import logits, run_info, table
from support.memory import FROZEN, run_in_memory


def own(*arms):
    return [f"support.own_code:{arm}" for arm in arms]


@pytest.mark.parametrize(
    ("arm", "cause"), [("Raises", "the disk is on fire"), ("ReturnsNan", "NaN or infinity"), ("DropsKey", "missing")]
)
def test_a_faulty_site_fails_the_run_and_is_named(tmp_path, arm, cause):
    with pytest.raises(RunFailed, match=f"^Site site-2 .*{cause}"):
        run_in_memory(tmp_path, arms=own(arm))
    assert (run_info(tmp_path)["status"], run_info(tmp_path)["rounds_done"]) == ("failed", 1)


def test_with_a_quorum_the_study_goes_on_and_a_bad_update_touches_nothing(tmp_path):
    run_in_memory(tmp_path, arms=own("Raises", "ReturnsNan", "DropsKey"), federation__quorum=2)
    updates = table(tmp_path, "training/updates.csv")
    assert updates.query("status != 'ok'")[["model", "round", "site", "status"]].to_numpy().tolist() == [
        ["dropskey", 2, "site-2", "rejected"],
        ["raises", 2, "site-2", "missing"],
        ["returnsnan", 2, "site-2", "rejected"],
    ]
    cases = table(tmp_path, "split.csv").query("split == 'train' and site != 'site-2'").groupby("site").size()
    weights = updates.query("model == 'raises' and round == 2 and status == 'ok'")["weight"]
    assert weights.tolist() == pytest.approx((cases / cases.sum()).tolist())
    assert logits(tmp_path, "returnsnan").equals(logits(tmp_path, "raises"))
    assert logits(tmp_path, "dropskey").equals(logits(tmp_path, "raises"))
    assert any("Round 2 of raises went on without it" in warning for warning in run_info(tmp_path)["incidents"])
    assert "on fire" not in (tmp_path / "run.json").read_text() + updates.to_csv()  # An error may name a file.


def test_too_few_sites_end_the_study(tmp_path):
    with pytest.raises(RunFailed, match=r"Round 2 of raises fell short of the quorum\. Site site-2"):
        run_in_memory(tmp_path, arms=own("Raises"), federation__quorum=3)


@pytest.mark.parametrize(
    ("settings", "task"), [({"arms": ["fedavg"]}, "TrainRound"), (FROZEN | {"arms": ["exact"]}, "SumOverCases")]
)
def test_a_models_origin_names_only_the_sites_that_trained_it(tmp_path, settings, task):
    def lose(exchange):
        if (exchange.sites, exchange.kind) == (["site-2"], task):
            raise SiteFailure(exchange.sites, "lost its connection.")

    run_in_memory(tmp_path, before=lose, federation__quorum=2, strategy__penalties=[10], train__rounds=1, **settings)
    (origin,) = (read_model_info(path).origin for path in (tmp_path / "models").glob("*-seed0.safetensors"))
    assert [use.site for use in origin.sites] == ["site-1", "site-3"] and origin.complete
