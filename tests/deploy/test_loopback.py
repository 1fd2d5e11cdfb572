import pandas as pd

from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.study_data import load_data
from fedmolar.deploy.loopback import LoopbackFederation, _environment
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings


def test_hosts_under_a_new_home_still_find_the_users_weights_and_token(monkeypatch, tmp_path):
    for name in ("HF_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", "/home/user")
    monkeypatch.setenv("TORCH_HOME", "/weights")
    found = [_environment(tmp_path)[name] for name in ("HOME", "HF_HOME", "TORCH_HOME")]
    assert found == [str(tmp_path), "/home/user/.cache/huggingface", "/weights"]


def test_a_site_gets_the_named_columns_of_the_user_and_no_others(tmp_path):
    manifest = write_cohort(tmp_path / "cohort", PhantomSettings(sites=1, scale=0.1))
    with LoopbackFederation(tmp_path, load_data([manifest], load_settings("demo")), {}, ["age_group"]):
        columns = set(pd.read_csv(tmp_path / "data/site-1/manifest.csv"))
    assert columns & {"age_group", "tooth"} == {"age_group"}
