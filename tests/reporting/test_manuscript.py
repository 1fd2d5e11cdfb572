"""The manuscript of a five-fold study: short, in the reader's words, and with every number from a table's file."""

import html
import io
import math
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pypdf
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar.reporting.build import build_report
from fedmolar.runs.folder import RunFolder, RunInfo, SiteInfo
from fedmolar.settings.loading import flattened, load_settings
from fedmolar_analysis import auc
from fedmolar_analysis.files import write_csv
from support.browser import chromium
from support.commands import RELEASE_2
from synthetic_run import cases_at, predictions_for

SITES = ("north", "south", "east", "west")
NUMBER = re.compile(r"(?<![\w.-])[+−]?\d[\d,]*(?:\.\d+)?%?(?![\w-])")
# Their pages put several rows of the file side by side.
TURNED = re.compile(r"cohort.*|beside-home|delong.*")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """As large as the Tufts set, with a federated model that equals the centralized one."""
    path, cases = tmp_path_factory.mktemp("run"), cases_at(SITES, 190).assign(image="", subclass="")
    part, splits, scores = pd.factorize(cases["patient"])[0] % 5, [], []
    for fold in range(5):
        own = cases.assign(split=np.select([part == fold, part == (fold + 1) % 5], ["test", "validation"], "train"))
        scored = predictions_for(own, ["local", "centralized"], fold, fold=fold).assign(seed=0)
        scores += [scored, scored.query("model == 'centralized'").assign(model="exact")]
        splits.append(own.assign(fold=fold))
    write_csv(path / "split.csv", pd.concat(splits))
    write_csv(path / "predictions.csv", pd.concat(scores))
    settings = load_settings("exact", ["split.folds=5", "split.fold=all"])
    sites, versions = dict.fromkeys(SITES, SiteInfo()), {"fedmolar": "1", "nvflare": "2"}
    RunFolder(path).write_info(RunInfo(settings=settings, sites=sites, versions=versions))
    build_report(path)
    return path


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", markup, flags=re.DOTALL)).split())


def section(run, title, page="report.html"):
    return re.search(rf"<h2>{title}</h2>(.*?)</section>", (run / page).read_text(), re.DOTALL)[1]


def test_it_is_short_and_in_the_readers_words(run):
    page = (run / "report.html").read_text()
    text = plain(page.partition("<main>")[2])
    assert 1000 < len(text.split()) <= 2000 and 2 <= page.count("<table>") <= 4 and page.count("<img") == 4
    headings = ["Answer", "Abstract", "Methods", "Results", "Limitations", "What to do next", "References"]
    assert re.findall("<h2>(.*)</h2>", page) == headings
    keys = [key for key, _ in flattened(load_settings("exact")) if "." in key]
    assert (
        len(keys) > 70 and not [key for key in keys if key in text] and not re.search(r"\bexact\b|local:|hf:|_", text)
    )
    assert text.startswith("Detecting overlap of the lower third molar and the mandibular canal")
    for label in re.findall(r"<strong>((?:Table|Figure) \d)\.", page):
        assert re.search(rf"[( ]{label}[,)]", text), f"No paragraph cites {label}."
    with zipfile.ZipFile(run / "report.docx") as word:
        body = word.read("word/document.xml").decode()
    assert (body.count("<w:tbl>"), body.count("<w:drawing>")) == (page.count("<table>"), 4)


def test_the_answer_has_the_result_its_main_limit_and_the_next_step(run):
    tested = pd.read_csv(run / "predictions.csv").query("split == 'test' and model == 'exact'")
    mean = np.mean([roc_auc_score(rows["label"], rows["logit"]) for _, rows in tested.groupby("fold")])
    text = plain(section(run, "Answer"))
    assert text.startswith(f"On 760 test cases from 4 sites, the AUC was {mean:.3f} (")
    assert "at that site? Yes." in text and "pooling the data? The two are the same." in text
    assert "Main limit. This is internal validation" in text
    assert "What next. Validate at a new site." in text


def test_two_equal_models_are_printed_once_under_both_names(run):
    assert plain(section(run, "Answer")).count("for both the federated and the centralized model") == 1
    rows = list(pd.read_csv(run / "tables/results.csv")["name"])
    assert rows == ["federated = centralized", "local, at its own site", "local, at all sites"]
    assert "<td>centralized = exact" in (pooled := section(run, "Pooled test set", "supplement.html"))
    assert "<td>exact" not in pooled


def test_each_sites_test_results_are_open_and_by_patient(run):
    page = (run / "supplement.html").read_text()
    assert '<figure id="table-sites-test">' in page and '<details id="table-sites-validation">' in page
    own = pd.read_csv(run / "predictions.csv").query(
        "split == 'test' and model == 'exact' and site == 'east' and fold == 2"
    )
    row = pd.read_csv(run / "tables/sites-test.csv").query("model == 'exact' and site == 'east' and fold == 2")
    by_patient, by_case = auc(own["label"], own["logit"], own["patient"]), auc(own["label"], own["logit"])
    assert row["auc_low"].item() == pytest.approx(by_patient.low) != pytest.approx(by_case.low)


def test_the_pages_print_and_fit_every_window(run):
    with chromium() as browser:
        page = browser.new_page()
        for name in ("report.html", "supplement.html"):
            page.goto((run / name).as_uri())
            for width in (1440, 1024, 390):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.locator("nav :is(a, summary):visible").count()
        table = page.locator("#table-pooled-test .scroll")
        cell = table.locator("td").first
        before = cell.bounding_box()["x"]
        assert table.evaluate("box => (box.scrollLeft = 200, box.scrollLeft)") == 200
        assert cell.bounding_box()["x"] == pytest.approx(before, abs=1)
        page.click("nav summary")
        page.click("nav a.other:visible")
        assert page.url.endswith("report.html")
        assert len(pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages) <= 6


def values_of(rows):
    """The numbers in some `rows` of a file, and the few that a page works out from them."""
    found = [float(value) for value in rows.select_dtypes("number").to_numpy().flat if not pd.isna(value)]
    found += [
        float(each.replace(",", ""))
        for text in rows.select_dtypes(exclude="number").to_numpy().flat
        for each in re.findall(r"\d[\d,]*(?:\.\d+)?", str(text))
    ]
    if {"n", "positives"} <= set(rows):
        found += [*(rows["n"] - rows["positives"]), *(rows["positives"] / rows["n"])]
    for needed in rows["cases_needed"].dropna() if "cases_needed" in rows else ():
        step = 10 ** max(0, len(str(int(needed))) - 2)
        found.append(min(math.ceil(needed / step) * step, 100_000))
    return np.array(found, float)


def strays(text, values):
    """The numbers in `text` that none of `values` rounds to."""
    found = []
    for shown in NUMBER.findall(re.sub(r"<0\.0+1|>0\.999|95%\sCI|80% power", "", text)):
        digits = shown.replace(",", "").replace("−", "-").rstrip("%")
        near = np.concatenate([values, 100 * values]) if "%" in shown else values
        if not (np.abs(near - float(digits)) <= 0.5001 * 10 ** -len(digits.partition(".")[2])).any():
            found.append(shown)
    return found


def unexplained(folder):
    """By table, the numbers in a row on a page that no one row of the table's file has."""
    pages, found = "".join((folder / name).read_text() for name in ("report.html", "supplement.html")), {}
    for file, body in re.findall(
        r'tables/([\w-]+)\.csv</span></\w+>\s*<div class="scroll">.*?<tbody>(.*?)</tbody>', pages, re.DOTALL
    ):
        table = pd.read_csv(folder / f"tables/{file}.csv")
        rows = (
            [values_of(table)] if TURNED.fullmatch(file) else [values_of(table[k : k + 1]) for k in range(len(table))]
        )
        if file not in ("checklist", "settings"):
            # The name of a threshold's rule may hold its target.
            lines = re.sub(r"Sensitivity \d+%", "", body).split("</tr>")
            found[file] = [each for line in lines for each in min((strays(plain(line), row) for row in rows), key=len)]
    return found


def test_every_number_in_a_table_is_in_a_row_of_its_file(run, tmp_path):
    found = unexplained(run)
    assert len(found) > 20 and {file: numbers for file, numbers in found.items() if numbers} == {}
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("figures"))
    results = pd.read_csv(copy / "tables/results.csv")
    results.assign(auc=results["auc"] + 0.002).to_csv(copy / "tables/results.csv", index=False)
    assert unexplained(copy)["results"] == [f"{value:.3f}" for value in results["auc"].dropna()]


def test_every_number_in_the_prose_on_results_is_in_a_file(run):
    names = ("results", "pooled-test-overall", "counts", "hypotheses-overall", "triage")
    files = [path for name in names for path in run.glob(f"tables/{name}*.csv") if name != "pooled-test"]
    values = np.concatenate([values_of(pd.read_csv(path)) for path in files])
    parts = "".join(section(run, title) for title in ("Answer", "Abstract", "Results", "What to do next"))
    prose = plain(" ".join(re.findall(r'<p class="(?:plain|answer)">(.*?)</p>', parts)))
    prose = re.sub(
        r"(Table|Figure) S?\d+|within 0\.001|of 100 patients|(4 of the )?\b4 (sites|local models)", "", prose
    )
    assert len(NUMBER.findall(prose)) > 50 and strays(prose, values) == []


def test_a_study_of_networks_has_each_of_the_papers_tables_and_figures_and_the_task_in_the_users_words(
    cli, tmp_path, undrawn
):
    run = RunFolder(shutil.copytree(RELEASE_2 / "networks", tmp_path / "run"))
    assert cli("report", run.path, "--set", "data.task=finding <b>roots</b> on OPGs.").code == 0
    page = (run.path / "report.html").read_text()
    assert "<h1>Finding &lt;b&gt;roots&lt;/b&gt; on OPGs: federated" in page and "etecting overlap" not in page
    assert "The task was finding <b>roots</b> on OPGs. A case" in plain(section(run.path, "Methods"))
    both = page + (run.path / "supplement.html").read_text()
    tables = ("counts", "by-site-local", "by-site-centralized", "by-site-fedavg", "pooled-test", "delong", "wilcoxon")
    figures = ("flow", "training-curves", "roc-by-site", "roc-pooled", "monitoring-signals")
    assert all(f'id="table-{name}"' in both for name in tables) and all(
        f'id="figure-{name}"' in both for name in figures
    )
    assert not any(unexplained(run.path).values())
