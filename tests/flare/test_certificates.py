from datetime import datetime, timedelta

import pytest
import yaml

from fedmolar.dental.phantoms import write_cohort
from fedmolar.deploy import admin
from fedmolar.deploy.kits import provision
from fedmolar.flare import certificates
from fedmolar.flare.certificates import expiry_warnings
from fedmolar.settings.schema import PhantomSettings
from support.commands import REPOSITORY

PROJECT = (REPOSITORY / "poc" / "project.yml").read_text()
LIFETIME_DAYS = 360


@pytest.fixture(scope="module")
def kits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("federation")
    made = provision(yaml.safe_load(PROJECT), folder / "kits", folder / "authority")
    manifest = write_cohort(folder / "data", PhantomSettings(sites=1, scale=0.3))
    (made.sites[0] / "local" / "fedmolar.yaml").write_text(f"manifest: {manifest}")
    return made


@pytest.fixture
def days_left(monkeypatch):
    def travel(days):
        class Later:
            @staticmethod
            def now(zone):
                return datetime.now(zone) + timedelta(days=LIFETIME_DAYS - days)

        monkeypatch.setattr(certificates, "datetime", Later)

    return travel


def test_the_warning_starts_two_months_ahead(kits, days_left):
    days_left(63)
    assert expiry_warnings(kits.server) == []
    days_left(62)
    (warning,) = expiry_warnings(kits.server)
    assert warning.startswith("The certificate of server.example.org expires on 2") and "keys request" in warning


def test_kits_whose_root_expires_with_them_are_not_told_to_renew(tmp_path, days_left):
    kit = provision(yaml.safe_load(PROJECT), tmp_path).sites[0]
    days_left(30)
    (warning,) = expiry_warnings(kit)
    assert "`fedmolar provision` again" in warning


def test_site_and_submit_warn_and_then_refuse(kits, days_left, cli, tmp_path, monkeypatch):
    def no_server(*_):
        raise RuntimeError("no server")

    monkeypatch.setattr(admin, "_log_in", no_server)
    commands = {"clinic-a": ["site", kits.sites[0]], kits.admins[0].name: ["submit", kits.admins[0], "--out", tmp_path]}
    for name, command in commands.items():
        days_left(30)
        assert f"Warning: The certificate of {name} expires on" in cli(*command, "--config", "demo").out
        days_left(-1)
        outcome = cli(*command, "--config", "demo")
        assert (outcome.code, f"The certificate of {name} expired on" in outcome.err) == (2, True)
