import pytest

from fedmolar_analysis.errors import InputError
from fedmolar_analysis.folders import holding, marked_as


def hold(folder, kind="run", **options):
    with holding(folder, kind, **options):
        (folder / "result.txt").write_text(kind)


@pytest.mark.parametrize("reopen", [False, True])
def test_a_folder_with_the_users_files_is_left_as_it_was(tmp_path, reopen):
    (tmp_path / "cache").mkdir()
    with pytest.raises(InputError, match="already holds other files"):
        hold(tmp_path, reopen=reopen)
    assert [entry.name for entry in tmp_path.iterdir()] == ["cache"]


def test_only_a_folder_of_the_same_kind_reopens(tmp_path):
    hold(tmp_path)
    hold(tmp_path, reopen=True)
    for kind, reopen in (("run", False), ("model", True)):
        with pytest.raises(InputError, match="already holds other files"):
            hold(tmp_path, kind, reopen=reopen)
    assert marked_as(tmp_path) == "run"


def test_a_second_command_is_turned_away_while_the_folder_is_still_empty(tmp_path):
    with holding(tmp_path, "run"), pytest.raises(InputError, match="Another fedmolar command"):
        hold(tmp_path)
    hold(tmp_path)  # The first wrote nothing, so a corrected command may take the folder.


def test_a_private_folder_is_its_owners_alone(tmp_path):
    tmp_path.chmod(0o755)
    hold(tmp_path, private=True)
    assert tmp_path.stat().st_mode & 0o777 == 0o700
