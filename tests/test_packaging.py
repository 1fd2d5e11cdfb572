import shutil
import subprocess
import sys
import zipfile

from support.commands import REPOSITORY

PACKAGES = {
    "custom/fedmolar": "fedmolar",
    "analysis/fedmolar_analysis": "fedmolar_analysis",
    "app_config": "fedmolar/presets",
    "poc": "fedmolar/templates",
}
USE_THE_API = """
import fedmolar
assert fedmolar.__file__.endswith("installed/fedmolar/__init__.py")
names = [getattr(fedmolar, name) for name in fedmolar.__all__]
fedmolar.StudyRecipe(config="demo").export("exported")
print(*(name.__name__ for name in names))
"""


def test_the_wheel_holds_every_source_file_and_its_api_works(tmp_path):
    expected = set()
    for folder, package in PACKAGES.items():
        shutil.copytree(REPOSITORY / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
        files = (path for path in (tmp_path / folder).rglob("*") if path.is_file())
        expected |= {f"{package}/{path.relative_to(tmp_path / folder).as_posix()}" for path in files}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
        wheel.extractall(tmp_path / "installed")
    printed = subprocess.check_output([sys.executable, "-c", USE_THE_API], cwd=tmp_path / "installed", text=True)
    assert {"run_study", "open_run", "validate", "load_model", "StudyRecipe"} <= set(printed.split())
    assert (tmp_path / "installed" / "exported" / "fedmolar" / "meta.json").exists()


def loaded_libraries(module):
    script = f"import sys, {module}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_the_command_line_starts_without_the_heavy_libraries():
    assert not loaded_libraries("fedmolar.cli.main") & {"torch", "pandas", "numpy", "nvflare", "matplotlib"}


def test_the_server_needs_no_torch():
    assert "torch" not in loaded_libraries("fedmolar.flare.controller")
