"""`run_study`, `run` and `demo`, with only NVFlare left out."""

import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fedmolar
from fedmolar.data.images import reading
from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import InputError, RunFailed
from fedmolar.runs.folder import RunFolder
from fedmolar.settings.schema import PhantomSettings
from support.commands import TINY, flags, run_info, table
from support.figures import leave_undrawn
from support.memory import FROZEN, TINY_NETWORK, failing_after, run_in_memory, simulator_in_memory

SETTINGS = TINY | {"arms": ("fedavg",), "train.rounds": np.int64(1), "seeds": range(1)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Run off the main thread, on sites whose names pandas would take for numbers or for nothing."""
    folder = tmp_path_factory.mktemp("api")
    manifest = write_cohort(folder / "data", PhantomSettings(sites=2, scale=0.15))
    pd.read_csv(manifest, dtype=str).replace({"site": {"site-1": "007", "site-2": "=1+1"}}).to_csv(
        manifest, index=False
    )
    with simulator_in_memory(), pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as thread:
        leave_undrawn(patch)
        settings = SETTINGS | {"run": {"cache": folder / "cache"}}
        return thread.submit(
            fedmolar.run_study, str(manifest), folder / "run", config="demo", settings=settings
        ).result()


def test_results_are_the_folders_tables_with_names_as_typed(study):
    assert study == fedmolar.open_run(str(study.path)) and study.report.is_file()
    assert set(study.metrics["site"]) == {"all", "007", "=1+1"} and set(study.predictions["site"]) == {"007", "=1+1"}
    np.testing.assert_allclose(study.metrics["auc"], table(study.path, "tables/metrics.csv")["auc"])
    with pytest.raises(fedmolar.InputError, match=r"no table metric\b.*metrics"):
        study.table("metric")


def test_a_loaded_model_gives_the_commands_table(study, cli, tmp_path):
    file, images = study.models["fedavg-default-fold0-seed0"], table(study.path, "split.csv")["image"][:6]
    with pytest.warns(UserWarning) as warned:
        model = fedmolar.load_model(str(file))
    assert "trained on phantoms" in str(warned[0].message)
    assert cli("predict", file, *images, "--out", tmp_path / "scores.csv").code == 0
    written, given = table(tmp_path, "scores.csv"), model.predict(images)
    assert list(given) == list(written)
    np.testing.assert_allclose(given["probability"], written["probability"])
    with pytest.warns(UserWarning, match="1 of 2 images were not scored"):
        assert model.predict([images[0], tmp_path / "absent.png"])["logit"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"manifest": []}, "list of files is empty"),
        ({"manifest": pd.DataFrame({"image": []})}, "not a table"),
        ({"settings": {"train.round": 1}}, "train.rounds"),
        ({"settings": {"model.name": print}}, "module:name"),
        ({"manifest": "absent.csv", "settings": None}, "absent.csv"),
    ],
)
def test_bad_arguments_raise_before_anything_is_written(tmp_path, arguments, words):
    with pytest.raises(fedmolar.InputError, match=words):
        fedmolar.run_study(**{"manifest": None, "out": tmp_path / "run"} | arguments)
    assert not (tmp_path / "run").exists()


def test_models_and_settings_are_taken_as_a_caller_has_them_at_hand(study, tmp_path):
    for given, words in [(None, "type NoneType"), ([np.zeros((9, 9))], "type ndarray"), (study.path, "is a folder")]:
        with pytest.raises(fedmolar.InputError, match=words):
            fedmolar.validate(given, "manifest.csv", tmp_path)
    with pytest.raises(fedmolar.InputError, match=r"train\.rounds has no part"):  # The models have been read by then.
        fedmolar.validate(study.models, "manifest.csv", tmp_path, settings="train.rounds=1")


def test_ctrl_c_reaches_the_caller_and_the_run_says_so(tmp_path, capsys):
    def interrupt(exchange):
        raise KeyboardInterrupt

    with simulator_in_memory(interrupt), pytest.raises(KeyboardInterrupt):
        fedmolar.run_study(None, tmp_path, config="demo", settings=SETTINGS, progress=False)
    assert (run_info(tmp_path)["status"], RunFolder(tmp_path).read_info().error) == ("failed", "Interrupted.")
    assert capsys.readouterr().out == ""
    with pytest.raises(fedmolar.InputError, match="not complete"):
        fedmolar.open_run(tmp_path)


def test_kill_ends_the_command_in_good_order(cli, tmp_path):
    with simulator_in_memory(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("fedmolar.api.run.simulate", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
        outcome = cli("demo", "--out", tmp_path, *flags(phantoms__scale=0.05))
    assert (outcome.code, "--resume" in outcome.err, run_info(tmp_path)["status"]) == (1, True, "failed")


def test_divergence_is_among_the_cautions_and_on_the_first_screen(tmp_path, undrawn):
    study = {"arms": ["fedavg"], "model__name": "small_resnet", "phantoms__sites": 2, "train__rounds": 1}
    run_in_memory(tmp_path, report=True, train__lr=1000, **study)
    assert "Training diverged for fedavg" in " ".join(fedmolar.open_run(tmp_path).cautions)
    assert "Training diverged for fedavg" in (tmp_path / "report.html").read_text()


def test_a_run_is_private_and_its_record_names_nothing_of_the_data(cli, tmp_path):
    manifest = write_cohort(tmp_path / "zq7folder", PhantomSettings(sites=2, scale=0.1))
    cases = pd.read_csv(manifest, dtype=str)
    cases.loc[:11, "patient"] = "many"  # The checks warn of this, and name the patient.
    cases = cases.assign(MRN="zq7" + cases.pop("patient"), name="zq7name", sex=np.resize(["f", "m"], len(cases)))
    cases.to_csv(manifest := manifest.with_name("zq7file.csv"), index=False)
    run, settings = tmp_path / "run", {"arms": ["fedavg"], "train__rounds": 1, "analysis__subgroups": ["sex"]}

    def fail(exchange):
        raise RunFailed(f"{manifest} is gone.")

    with simulator_in_memory(fail):
        command = ["run", manifest, "--out", run, "--config", "demo", "--column", "patient=MRN"]
        outcome = cli(*command, *flags(**settings, model__name=TINY_NETWORK))
    assert "zq7many" in outcome.out and "zq7file" in outcome.err and "zq7" not in (run / "run.json").read_text()
    run_in_memory(run, manifest, resume=True, data__columns={"patient": "MRN"}, **settings)
    assert stat.S_IMODE(run.stat().st_mode) == 0o700
    assert run_info(run)["warnings"] and "zq7" not in (run / "run.json").read_text()
    assert "zq7many" in (run / "work" / "checks.txt").read_text()
    assert {"sex", "patient"} <= set(table(run, "split.csv"))
    assert not [path for path in run.rglob("*") if path.is_file() and b"zq7name" in path.read_bytes()]


def test_a_resumed_run_decodes_no_image_again_and_deletes_only_its_own_work(manifest, tmp_path, monkeypatch):
    run, settings = tmp_path / "run", FROZEN | {"arms": ["exact"], "run__cache": str(tmp_path / "cache")}
    run_in_memory(run, manifest, **settings)
    (mine := run / "work" / "notes").mkdir()
    monkeypatch.setattr(reading, "read_picture", lambda *_, **__: pytest.fail("An image was decoded."))
    monkeypatch.setattr("PIL.Image.open", lambda *_, **__: pytest.fail("An image was decoded."))
    run_in_memory(run, manifest, resume=True, **settings)
    with pytest.raises(RunFailed):
        run_in_memory(run, manifest, resume=True, before=failing_after(1), **settings | {"arms": ["exact", "local"]})
    run_in_memory(run, manifest, resume=True, **settings | {"arms": ["exact", "local"]})
    assert mine.exists()

    first, *_ = sorted(manifest.parent.glob("site-1/*.png"))
    first.write_bytes(first.read_bytes() + b"\0")
    monkeypatch.undo()
    with pytest.raises(InputError, match="changed data"):
        run_in_memory(run, manifest, resume=True, **settings | {"arms": ["exact", "local"]})


@pytest.fixture
def manifest(tmp_path):
    return write_cohort(tmp_path / "data", PhantomSettings(sites=2, scale=0.05))


def refusal(cli, manifest, *overrides):
    out = manifest.parent.parent / "run"
    outcome = cli("run", manifest, "--out", out, "--config", "demo", *(f"--set={text}" for text in overrides))
    assert (outcome.code, out.exists()) == (2, False)
    return outcome.err


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epochs=3", "train.epochs"),
        ("arms=[fedsgd]", "fedsgd"),
        ("model.name=resnet43", "Did you mean resnet"),
        ("model.name=vit_b_32", "cannot take images of image.size=64"),
        ("model.weights=missing.safetensors", "missing.safetensors"),
        ("model.weights=imagenet", "Cannot get model.weights=imagenet for small_resnet"),
        ("run.device=cuda:99", "cuda:99"),
        ("privacy={filter: percentile, args: {percentile: 200}}", "privacy.args"),
        ("privacy={filter: svt, args: {epsilom: 1}}", "epsilom"),
        ("federation.test_only=[elsewhere]", "elsewhere"),
    ],
)
def test_a_bad_setting(cli, manifest, override, message):
    assert message in refusal(cli, manifest, override)


def test_an_unreadable_image(cli, manifest):
    image = manifest.parent / manifest.read_text().splitlines()[3].split(",")[0]
    image.write_bytes(image.read_bytes()[:100])
    message = refusal(cli, manifest)
    assert "row 4" in message and image.name in message


def test_a_site_with_one_case(cli, manifest):
    manifest.write_text(manifest.read_text().replace(",site-1,s1p0001,", ",lonely,lone,", 1))
    assert "lonely" in refusal(cli, manifest)


@pytest.mark.parametrize(
    "command",
    [["demo"], ["demo", "--resume"], ["jobs"], ["poc"], ["submit", "kit", "--resume"], ["finalize", "run", "--resume"]],
)
def test_a_folder_with_other_files_is_left_alone(cli, tmp_path, command):
    (tmp_path / "cache").mkdir()
    mine = [tmp_path / "cache" / "thesis.txt", tmp_path / "model-card.md"]
    for path in mine:
        path.write_text("mine")
    outcome = cli(*command, "--out", tmp_path)
    assert (outcome.code, "other files" in outcome.err) == (2, True)
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == dict.fromkeys(mine, "mine")


def test_a_refused_demo_leaves_its_folder_free(cli, tmp_path):
    for _ in range(2):
        outcome = cli("demo", "--out", tmp_path, "--set=phantoms.scale=0.02", "--set=analysis.subgroups=[sex]")
        assert (outcome.code, "names sex" in outcome.err) == (2, True)
