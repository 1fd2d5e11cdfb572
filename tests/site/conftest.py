import pytest

from fedmolar.dental.phantoms import write_cohort
from fedmolar.settings.schema import PhantomSettings
from support.hospitals import Hospitals


@pytest.fixture(scope="session")
def manifests(tmp_path_factory):
    phantoms, sites = PhantomSettings(sites=4, scale=0.1), [f"site-{number}" for number in range(1, 5)]
    return {site: write_cohort(tmp_path_factory.mktemp(site), phantoms, only=[site]) for site in sites}


@pytest.fixture
def hospitals(tmp_path, manifests):
    return Hospitals(tmp_path, manifests)
