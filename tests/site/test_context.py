from pathlib import Path

import pandas as pd
import pytest
import torch

from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import InputError
from fedmolar.models.architecture import Architecture
from fedmolar.protocol.envelopes import Envelope, SendableError
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.protocol.tasks import Describe, TrainRound
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from fedmolar.site.answering import sendable_cause
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.description import describe
from fedmolar.site.owed import admit


def real_site(kit, *overrides, **study):
    manifest = write_cohort(kit / "data", PhantomSettings(sites=1, scale=0.05))
    (kit / "local").mkdir()
    (kit / "local" / "fedmolar.yaml").write_text("manifest: ../data/manifest.csv")
    pd.read_csv(manifest, dtype=str).assign(crop_recipe="by Dr X").to_csv(manifest, index=False)
    return SiteContext.open(
        "north",
        StudyPlan(settings=load_settings("demo", overrides), sites=["north", "south"], **study),
        kit,
        "job",
        False,
    )


def test_a_job_chooses_neither_a_real_sites_data_nor_its_folders(tmp_path):
    context = real_site(
        tmp_path, "run.cache=/elsewhere", "data={sites: 4, skew: label}", manifests=["other.csv"], folder="/x"
    )
    assert (context.policy.cache, context.gate.level) == (None, "summaries")
    assert (
        context.study_folder.is_relative_to(tmp_path.parent / "fedmolar-data")
        and len(context.data("north").cases) == 32
    )


def test_only_the_site_says_who_its_patients_are(tmp_path):
    context = real_site(tmp_path, "data={one_image_per_patient: true, columns: {patient: ''}}")
    manifest = tmp_path / "data" / "manifest.csv"
    cases = pd.read_csv(manifest, dtype=str)
    cases.rename(columns={"patient": "file card"}).to_csv(manifest, index=False)

    def patients(policy):
        (tmp_path / "local" / "fedmolar.yaml").write_text(f"manifest: ../data/manifest.csv\n{policy}")
        opened = SiteContext.open("north", context.plan, tmp_path, f"job {len(policy)}", False)
        return opened.data("north").cases["patient"].nunique()

    with pytest.raises(InputError, match="one_image_per_patient"):
        patients("")
    assert patients("columns: {patient: file card}") == cases["patient"].nunique() < len(cases)
    assert patients("one_image_per_patient: true") == len(cases)


@pytest.mark.parametrize("ids", [["P-7", "p07"], ["unknown"], [""], [f"a_png.rf.{n:032x}" for n in range(2)]])
def test_under_an_epsilon_no_rows_patient_depends_on_another_row(tmp_path, ids):
    context, manifest = real_site(tmp_path, "privacy.epsilon=4"), tmp_path / "data" / "manifest.csv"
    cases = pd.read_csv(manifest, dtype=str)
    cases.loc[: len(ids) - 1, "patient"] = ids
    cases.to_csv(manifest, index=False)
    with pytest.raises(InputError, match="every row must name its patient"):
        context.data("north")


def test_under_an_epsilon_no_label_is_read_by_a_scheme_that_one_more_patient_would_change(tmp_path):
    """These are all overlaps. With one more row labelled 2A, they would all be read as class 1, which is none."""
    context, manifest = real_site(tmp_path, "privacy.epsilon=4"), tmp_path / "data" / "manifest.csv"
    pd.read_csv(manifest, dtype=str).assign(label="1", subclass="2A").to_csv(manifest, index=False)
    with pytest.raises(InputError, match="needs another numbered label"):
        context.data("north")


def test_under_an_epsilon_removing_a_patient_moves_no_other(tmp_path):
    context, manifest = real_site(tmp_path, "privacy.epsilon=4"), tmp_path / "data" / "manifest.csv"
    cases = pd.read_csv(manifest, dtype=str)
    cases.loc[:9, "patient"] = "0"

    def splits(rows):
        rows.to_csv(manifest, index=False)
        data = SiteContext.open("north", context.plan, tmp_path, "job", False).data("north")
        return set(zip(data.cases["image"], data.cases["patient"], data.splits[0], strict=True))

    whole = splits(cases)
    assert sum(patient == "0" for _, patient, _ in whole) == 10
    for patient in cases["patient"].unique()[:4]:
        assert splits(cases[cases["patient"] != patient]) == {case for case in whole if case[1] != patient}


def test_free_text_in_the_recipe_column_stays_at_the_site(tmp_path):
    assert "Dr X" not in describe(Order(real_site(tmp_path), Describe(), "north")).reply.model_dump_json()


@pytest.mark.parametrize(
    ("sites", "variant", "network", "message"),
    [
        (["all"], "default", "small_resnet", "only for itself"),
        (["north"], "", "small_resnet", "no model of this study"),
        (["north"], "default", "os:abort", "another network"),
    ],
)
def test_a_task_outside_the_study_is_refused(tmp_path, sites, variant, network, message):
    training = Training(arm="fedavg", variant=variant, fold=0, seed=0)
    with pytest.raises(SendableError, match=message):
        admit(
            real_site(tmp_path), Envelope(TrainRound(training=training, architecture=Architecture(name=network)), sites)
        )


def test_running_out_of_memory_gives_advice():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert "Lower train.batch_size" in sendable_cause(raised.value, simulated=False)


def test_the_cause_that_was_seen_is_named_and_a_real_sites_paths_stay_there():
    with pytest.raises(OSError) as full:
        Path("/dev/full").write_text("x")
    assert sendable_cause(full.value, simulated=False).startswith("disk full.")
    assert sendable_cause(OSError("cannot open out of memory.png"), simulated=False).startswith("OSError.")
