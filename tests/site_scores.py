"""Seeded predictions tables, and what their sites would send."""

import json
import re

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.exchange import placement_sums, pool_histograms, site_histograms, summarize_site
from fedmolar_analysis.evidence.predictions import read_cases
from fedmolar_analysis.evidence.summaries import parse_shared, read_summaries
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.render.document import ReportTable
from fedmolar_analysis.render.grid import to_grid
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.sections.answer import answer_blocks
from fedmolar_analysis.sections.manuscript import first_steps, result_blocks
from fedmolar_analysis.task import Task

LEVELS = ("cases", "histograms", "summaries")
TWO = Task()


def cohort(seed=0, sites=4, cases=60, splits=("validation", "test"), molars=1):
    """Cases with a `difficulty` that every model shares, as do the molars of one patient."""
    rng = np.random.default_rng(seed)
    rows = pd.MultiIndex.from_product([range(sites), splits, range(cases)], names=["site", "split", "place"])
    table = rows.to_frame(index=False)
    patient = np.arange(len(table)) // molars
    return table.assign(
        case=[f"secret-case-{place}" for place in range(len(table))],
        patient=[f"secret-patient-{place}" for place in patient],
        site=[f"site-{site + 1}" for site in table["site"]],
        label=(rng.random(len(table))[patient] + rng.normal(0, 0.15, len(table)) < 0.4).astype(int),
        difficulty=rng.normal(size=len(table))[patient],
    ).drop(columns="place")


def score(cases, skills, variant="default", fold=0, seed=0, scale=1.0):
    """One model for each skill. `local` becomes one model for each site, scored only at home."""
    tables = []
    for model, skill in skills.items():
        rng = np.random.default_rng([seed, fold, *f"{model}{variant}".encode()])
        logit = scale * (skill * (cases["label"] - 0.5) + 0.8 * cases["difficulty"] + rng.normal(0, 0.6, len(cases)))
        name = "local:" + cases["site"] if model == "local" else model
        tables.append(cases.assign(model=name, variant=variant, fold=fold, seed=seed, logit=logit))
    return pd.concat(tables, ignore_index=True).drop(columns="difficulty")


def over_the_wire(message):
    return json.loads(json.dumps(message, allow_nan=False))


def share(predictions, level="histograms", min_cases=5, levels=None, task=TWO):
    """The whole exchange, as shared.json records it. `levels` sets single sites apart."""
    sites = dict(list(predictions.groupby("site")))
    shared = {
        site: {"level": (levels or {}).get(site, level), "summaries": summarize_site(rows, min_cases, None, task)}
        for site, rows in sites.items()
    }
    open_sites = [site for site in sites if shared[site]["level"] != "summaries"]
    histograms = {site: over_the_wire(site_histograms(sites[site], min_cases, task)) for site in open_sites}
    pooled = over_the_wire(pool_histograms(histograms))
    for site in open_sites:
        shared[site] |= {
            "histograms": histograms[site],
            "placements": placement_sums(sites[site], pooled, min_cases, task),
        }
    return over_the_wire(shared)


def findings_of(predictions, level="cases", kinds=None, **options):
    """What a run finds in these predictions when its sites share at that level."""
    if level == "cases":
        return Findings(read_cases(predictions, AnalysisOptions(**options), kinds, own_run=True))
    return findings_from(share(predictions, level), kinds, **options)


def findings_from(shared, kinds=None, **options):
    return Findings(read_summaries(parse_shared(shared), AnalysisOptions(**options), kinds))


def operating_points(findings):
    """What the model files get, by model, variant, fold and seed."""
    return {
        (model, *each.key.values()): each.operating_point(model)
        for each in findings.trainings
        for model in each.roles.models
    }


def thresholds_from(shared, **options):
    return {key: point.threshold for key, point in operating_points(findings_from(shared, **options)).items()}


def in_folds(predictions, folds):
    """The same scores, with each site's patients dealt into folds."""
    return predictions.assign(fold=pd.factorize(predictions["patient"])[0] % folds)


def folded(cases, folds=3):
    """Each fold's cases: one part of the patients is test data, and the next is validation data."""
    part = pd.factorize(cases["patient"])[0] % folds
    for fold in range(folds):
        split = np.select([part == fold, part == (fold + 1) % folds], ["test", "validation"], "train")
        yield fold, cases.assign(split=split)[split != "train"]


def without(cases, site):
    return cases.assign(split=cases["split"].mask(cases["site"] == site, "test"))


def page_text(*sections):
    """All that a reader would see of these sections, or lists of blocks, bar the figures."""
    texts = []
    for block in (block for section in sections for block in getattr(section, "blocks", section)):
        texts += [getattr(block, name, "") for name in ("lead", "text", "caption")] + list(getattr(block, "items", []))
        if isinstance(block, ReportTable):
            grid = to_grid(block)
            texts += [*map(" | ".join, grid.rows), *map(str, grid.notes)]
    text = " ".join(filter(None, texts))
    assert not re.search(r"\b(nan|NaN|None|inf)\b|<NA>", text)
    return text


def manuscript_text(findings, failed=()):
    """The prose on the results and the next steps."""
    cases = pd.DataFrame(columns=["site", "fold", "split", "label", "n"])
    steps = first_steps(findings, cases, failed, phantoms=False)
    return page_text(answer_blocks(findings, failed), result_blocks(findings, failed), steps)


def table_named(name, sections):
    (table,) = (
        b.frame for section in sections for b in section.blocks if isinstance(b, ReportTable) and b.name == name
    )
    return table
