import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.locator import learn_briefly
from support.raters import send_back

DOCS = Path(__file__).parent.parent / "docs"
# Later settings win, so these shrink the tutorial's own.
SHORTER = {
    "phantoms --out clinic": ["--set", "phantoms.sites=2", "--set", "phantoms.scale=0.1"],
    "phantoms --out data": ["--set", "phantoms.sites=2", "--set", "phantoms.scale=0.15"],
    "run": ["--set", "train.rounds=1", "--set", "train.local_epochs=1"],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def follow(cli, page):
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("fedmolar merge-labels "):  # What the reader does in a browser.
            send_back(Path("labelling"), "me", lambda number, _: "2A" if number <= 3 else None, Path("answers/me.json"))
        shorter = [word for start, words in SHORTER.items() if line.startswith(f"fedmolar {start} ") for word in words]
        outcome = cli(*shlex.split(line.removeprefix("fedmolar ")), *shorter)
        assert outcome.code == 0, f"{line}\n{outcome.text}"


def assert_scored_or_explained(scores):
    """A model of so few sites finds some of a new cohort's phantoms unlike its own."""
    scored = scores["probability"].between(0, 1)
    assert scored.mean() > 0.5
    assert all(note.startswith("unlike the images") for note in scores["note"][~scored])


@pytest.mark.nvflare
def test_the_first_study_gives_the_files_that_it_names(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(cli, "tutorials/first-study.md")
    for name in ("report.html", "report.docx", "supplement.html", "model-card.md"):
        assert Path("study", name).is_file()
    scores = pd.read_csv("scores.csv")
    assert len(scores) == len(pd.read_csv("new/manifest.csv"))
    assert_scored_or_explained(scores)


@pytest.mark.nvflare
def test_bare_radiographs_end_in_predictions_that_match_their_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learn_briefly(monkeypatch)
    follow(cli, "tutorials/radiographs-to-prediction.md")

    assert pd.read_csv("labelled/manifest.csv")["label"].tolist() == ["overlap"] * 3
    scores, drawn = pd.read_csv("scores.csv"), pd.read_csv("new/labels.csv")
    scored = {(Path(image).stem, tooth) for image, tooth in scores[["image", "tooth"]].to_numpy()}
    assert scored == set(zip(drawn["radiograph"], drawn["tooth"], strict=True))
    assert set(map(Path, scores["page"])) == set(Path("pages").glob("*.html"))
    assert_scored_or_explained(scores)
    assert Path("study/report.html").is_file()

    run = pd.read_csv("study/predictions.csv").query("model == 'fedavg'")
    run = run.merge(pd.read_csv("study/split.csv")[["case", "image"]], on="case")
    again = cli("predict", "study/model.safetensors", *run["image"], "--out", "again.csv")
    assert "trained on phantoms" in again.out
    np.testing.assert_allclose(pd.read_csv("again.csv")["logit"], run["logit"], atol=1e-5)

    example = {}
    exec(blocks("how-to/predict.md", "python")[0].replace("crop.png", run["image"][0]), example)
    assert example["logit"] == pytest.approx(run["logit"][0], abs=1e-4)
