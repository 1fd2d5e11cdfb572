import pandas as pd
import pytest
import torch

from fedmolar.data.phantoms import write_cohort
from fedmolar.protocol.messages import Request
from fedmolar.protocol.plan import Study, Training
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from fedmolar.site.description import describe
from fedmolar.site.faults import SiteFault, sendable_cause
from fedmolar.site.host import Host


def real_host(kit, *overrides, **study):
    manifest = write_cohort(kit / "data", PhantomSettings(sites=1, scale=0.05))
    (kit / "local").mkdir()
    (kit / "local" / "fedmolar.yaml").write_text("manifest: ../data/manifest.csv")
    pd.read_csv(manifest, dtype=str).assign(crop_recipe="by Dr X").to_csv(manifest, index=False)
    return Host.open(
        "north", Study(settings=load_settings("demo", overrides), sites=["north"], **study), kit, "job", False
    )


def test_a_job_chooses_neither_a_real_sites_data_nor_its_folders(tmp_path):
    host = real_host(
        tmp_path, "run.cache=/elsewhere", "data={sites: 4, skew: label}", manifests=["other.csv"], folder="/x"
    )
    assert (host.policy.cache, host.gate.level) == (None, "summaries")
    assert host.study_folder.is_relative_to(tmp_path) and len(host.cases("north")) == 32


def test_free_text_in_the_recipe_column_stays_at_the_site(tmp_path):
    assert "Dr X" not in describe(real_host(tmp_path), "north").reply.model_dump_json()


@pytest.mark.parametrize(
    ("sites", "variant", "message"),
    [(["all"], "default", "only for itself"), (["north"], "", "no model of this study")],
)
def test_a_task_outside_the_study_is_refused(tmp_path, sites, variant, message):
    training = Training(arm="centralized", variant=variant, fold=0, seed=0)
    with pytest.raises(SiteFault, match=message):
        real_host(tmp_path).admit(Request(sites=sites, training=training))


def test_running_out_of_memory_gives_advice():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert "Lower train.batch_size" in sendable_cause(raised.value, simulated=False)
