"""What the server checks before a study at real sites begins."""

import pandas as pd
import pytest

from fedmolar.data.fingerprint import file_hash
from fedmolar.dental.phantoms import write_cohort
from fedmolar.models.hub import Pin
from fedmolar.models.tensor_files import save_arrays
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.settings.schema import ModelSettings, PhantomSettings
from support.hospitals import Hospitals, study
from support.memory import failing_after

SITES = ("site-1", "site-2")
UNTIL_DESCRIBED = 2 * len(SITES)


@pytest.fixture
def hospitals(tmp_path):
    phantoms = PhantomSettings(sites=2, scale=0.05)
    return Hospitals(tmp_path, {site: write_cohort(tmp_path / f"data-{site}", phantoms, [site]) for site in SITES})


def test_initial_weights_that_have_changed_are_refused(hospitals, tmp_path):
    def write_weights(seed):
        network = initial_network(ModelSettings(name="small_resnet", weights="none"), seed, 2)
        save_arrays(file, to_arrays(network.state_dict()))

    file = tmp_path / "start.safetensors"
    write_weights(seed=0)
    settings, first = {"arms": ["fedavg"], "model__weights": str(file)}, file_hash(file)
    assert "lost its connection" in hospitals.conduct(study(SITES, **settings), failing_after(UNTIL_DESCRIBED))
    assert hospitals.run.read_info().initial_weights["default"].sha256 == first
    write_weights(seed=1)
    assert "has changed since the study began" in hospitals.conduct(study(SITES, **settings, seeds=[0, 1]))
    final = study(SITES, id="final", **settings).model_copy(update={"pins": {"default": Pin(sha256=first)}})
    assert "has changed since the study began" in hospitals.conduct(final)
    assert not hospitals.federation.exchanges("TrainRound")


def test_one_site_of_phantoms_does_not_make_the_others_patients_phantoms(hospitals):
    manifest = hospitals.manifests["site-2"]
    pd.read_csv(manifest, dtype=str).drop(columns="source").to_csv(manifest, index=False)
    hospitals.conduct(study(SITES, arms=["fedavg"]), failing_after(UNTIL_DESCRIBED))
    info = hospitals.run.read_info()
    assert not info.phantoms
    assert info.cautions == ["The data of site-1 are phantoms, and those of the other sites are not."]
