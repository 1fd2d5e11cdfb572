"""Marked ids, names and paths go into every command that writes a report, and none comes out in a shareable file."""

import html
import io
import json
import re
import shlex
import shutil
import zipfile

import numpy as np
import pandas as pd
import pypdf
import pytest
from PIL import Image

from fedmolar.models.tensor_files import load_arrays, save_arrays
from support.browser import chromium
from support.commands import RELEASE_2
from support.memory import run_in_memory
from synthetic_run import cases_at, predictions_for, with_images, write_run

MARK = "Zqzq"  # In every patient id, name, file name and folder. A page's pictures are taken out before the search.
FIRST_RECORD = 48_201  # Of the patients' record numbers, which are too short to look like ids by their size.
PLANTED = re.compile(rf"{MARK}|(?<![\d.])48,?2\d\d\b", re.IGNORECASE)


def text_of(name, content):
    """All the text in a file, with its metadata."""
    if name.endswith(".docx"):
        with zipfile.ZipFile(io.BytesIO(content)) as word:
            parts = [part for part in word.namelist() if not part.endswith(".jpeg")]
            return " ".join(text_of(part, word.read(part)) for part in parts)
    if name.endswith(".pdf"):
        pdf = pypdf.PdfReader(io.BytesIO(content))
        return " ".join([str(pdf.metadata), *(page.extract_text() for page in pdf.pages)])
    if name.endswith(".png"):
        return str(Image.open(io.BytesIO(content)).info)
    return re.sub(r'base64,[^"]*', "", content.decode())


def shareable_texts(folder):
    files = [
        *folder.glob("*.html"),
        *folder.glob("*.docx"),
        *folder.glob("model-card.md"),
        *folder.glob("figures/*"),
        *folder.glob("tables/*"),
    ]
    assert {"report.html", "report.docx"} < {file.name for file in files}
    return {file.name: text_of(file.name, file.read_bytes()) for file in files}


def leaks(texts):
    found = {name: PLANTED.search(text) for name, text in texts.items()}
    return {name: hit.string[max(0, hit.start() - 60) : hit.end() + 30] for name, hit in found.items() if hit}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Twelve rows have one patient id, which the checks warn of."""
    folder = tmp_path_factory.mktemp(f"{MARK}-data")
    cases = cases_at(["north", "south"]).assign(split="test")
    cases = with_images(folder, cases.assign(case=MARK + cases["case"]))
    number = pd.factorize(cases["patient"].mask(cases.index < 12, "many"))[0]
    cases.drop(columns=["case", "split"]).assign(
        patient=[f"{MARK}-{each}" for each in number],
        name=[f"Anna {MARK}sen {each}" for each in number],
        contact=[f"{MARK}{each}" for each in number],
        archive=FIRST_RECORD + number,
        ward=np.where(number < 3, f"{MARK} family", np.where(number % 2, "east", "west")),
        scan=[f"/scans/{MARK}/{each}.dcm" for each in cases.index],
        age=20 + number % 30,
    ).to_csv(folder / f"{MARK}.csv", index=False)
    return folder / f"{MARK}.csv"


@pytest.fixture(scope="module")
def run(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp(f"{MARK}-run")
    untrained = next(write_run(folder / "start", overrides=["arms=[fedavg]"], images=True).glob("models/*"))
    save_arrays(weights := folder / f"{MARK}.safetensors", load_arrays(untrained))
    settings = {"model__name": "small_resnet", "model__weights": str(weights), "run__cache": str(folder / "cache")}
    settings |= {"analysis__subgroups": ["ward"], "analysis__pictures": True, "arms": ["fedavg"], "train__rounds": 1}
    run_in_memory(folder / "out", manifest, report=True, **settings)
    return folder / "out"


def test_a_runs_files_and_its_printed_page(run):
    texts = shareable_texts(run)
    with chromium() as browser:
        page = browser.new_page()
        for name in ("report", "supplement"):
            page.goto((run / f"{name}.html").as_uri())
            texts[f"printed {name}"] = text_of("printed.pdf", page.pdf())
    assert not leaks(texts | {"cohort.json": (run / "cohort.json").read_text()})
    # The search would have found them: each kind of file gave its text, and the data's own words reached it.
    kinds = ("printed report", "printed supplement", "report.docx", "model-by-site.pdf", "model-card.md")
    assert all("north" in texts[name] for name in kinds)
    assert "The data checks warned of" in texts["supplement.html"] and MARK in (run / "work/checks.txt").read_text()
    assert (
        all("east" in texts[name] for name in ("cohort.csv", "subgroups-ward.csv")) and ",age," in texts["cohort.csv"]
    )


def test_pictures_of_patients_are_only_on_their_own_page_whose_command_removes_them(run, cli, tmp_path, undrawn):
    assert not list(run.glob("figures/gradcam-examples*")) and (run / "patients/gradcam-examples.pdf").exists()
    assert 'href="patients/heat-maps.html"' in (run / "supplement.html").read_text()
    with zipfile.ZipFile(run / "report.docx") as word:
        pictures = {word.read(name) for name in word.namelist() if name.endswith(".png")}
    assert len(pictures) == 3 and pictures < {path.read_bytes() for path in run.glob("figures/*.png")}
    copy = shutil.copytree(run, tmp_path / "a run")
    assert cli("report", copy).code == 0
    (command,) = re.findall(r"run: fedmolar (.*)</p>", html.unescape((copy / "patients/heat-maps.html").read_text()))
    assert cli(*shlex.split(command)).code == 0 and not (copy / "patients").exists()
    assert (copy / "tables/cohort.csv").read_bytes() == (run / "tables/cohort.csv").read_bytes()


def test_a_validation(run, manifest, cli, tmp_path, undrawn):
    model = shutil.copy(next(run.glob("models/*")), tmp_path / f"{MARK}.safetensors")
    cases = pd.read_csv(manifest)
    cases[10:].assign(site="west").to_csv(new := manifest.with_name(f"{MARK}-new.csv"), index=False)
    ended = cli("validate", model, new, "--out", tmp_path / MARK, "--set", "analysis.subgroups=[ward]")
    assert ended.code == 0, ended.text
    assert not leaks(shareable_texts(tmp_path / MARK)) and (tmp_path / MARK / "patients/heat-maps.html").exists()


def test_an_analysis_and_an_agreement(cli, tmp_path, undrawn):
    table = predictions_for(cases_at(["north", "south"]), ["fedavg"])
    table = table.assign(case=MARK + table["case"], patient=MARK + table["patient"])
    table.assign(who=table["patient"]).to_csv(tmp_path / f"{MARK}.csv", index=False)
    ratings = pd.DataFrame({"image": table["case"] + ".png", "rater_1": table["label"], "rater_2": table.index % 2})
    ratings.to_csv(tmp_path / f"{MARK}-ratings.csv", index=False)
    commands = {"analyze": [f"{MARK}.csv", "--set", "analysis.subgroups=[who]"], "agreement": [f"{MARK}-ratings.csv"]}
    for command, (file, *options) in commands.items():
        ended = cli(command, tmp_path / file, "--out", tmp_path / f"{MARK}-{command}", *options)
        assert ended.code == 0, ended.text
        assert not leaks(shareable_texts(tmp_path / f"{MARK}-{command}"))


def test_a_released_run_loses_its_warnings_texts_and_its_pictures_of_patients(cli, tmp_path, undrawn):
    run = shutil.copytree(RELEASE_2 / "networks", tmp_path / "run")
    record = json.loads((run / "run.json").read_text())
    record |= {"phantoms": False, "warnings": [f"/data/{MARK}.csv: {MARK}-7 has 12 rows."], "notes": [f"{MARK}.csv"]}
    (run / "run.json").write_text(json.dumps(record))
    (run / "figures").mkdir()
    for name in ("gradcam-examples.png", "gradcam-examples-2.pdf", "gradcam-means.pdf"):
        (run / "figures" / name).write_text(MARK)
    assert cli("report", run).code == 0
    assert not list(run.glob("figures/gradcam*")) and not leaks(shareable_texts(run))
