import shutil
import stat

import pytest

from fedmolar.errors import InputError
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.tasks import Describe
from fedmolar.site.answering import explain_error
from fedmolar_analysis.folders import marked_as
from support.hospitals import SITES, study


@pytest.mark.parametrize("exists", [False, True])
def test_a_sites_folder_is_marked_and_readable_by_its_owner_only(hospitals, exists):
    folder = hospitals.own_folder("site-1")
    if exists:
        folder.mkdir(mode=0o755, parents=True)
    hospitals.start_job(study(SITES))
    assert (stat.S_IMODE(folder.stat().st_mode), marked_as(folder)) == (0o700, "site")


def test_a_second_job_can_run_beside_the_first(hospitals):
    hospitals.start_job(study(SITES))
    first = hospitals.federation
    hospitals.start_job(study(SITES, id="second"))
    described = hospitals.ask("site-1", Describe())
    hospitals.federation = first
    assert hospitals.ask("site-1", Describe()) == described


def test_a_kit_does_not_go_on_without_its_ledger(hospitals, tmp_path):
    hospitals.start_job(study())
    moved = shutil.move(hospitals.own_folder("site-1"), tmp_path / "moved")
    with pytest.raises(SendableError, match="its ledger and records are not in its `folder`"):
        hospitals.start_job(study())
    hospitals.set_policy("site-1", folder=str(moved))
    hospitals.start_job(study())


def test_a_folder_with_other_files_is_left_as_it_is(hospitals, tmp_path):
    theirs = tmp_path / "scans"
    (theirs / "studies").mkdir(parents=True)
    theirs.chmod(0o755)
    hospitals.set_policy("site-1", folder=str(theirs))
    with pytest.raises(InputError, match="already holds other files") as refusal:
        hospitals.start_job(study(SITES))
    assert "scans" not in explain_error(refusal.value, simulated=False, folder=theirs)
    assert [path.name for path in theirs.rglob("*")] == ["studies"] and stat.S_IMODE(theirs.stat().st_mode) == 0o755
