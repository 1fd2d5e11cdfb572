"""What the report of a bounded study has of its own: at the coordinator, at a hospital, and in a simulation."""

from __future__ import annotations

from itertools import pairwise, permutations

import numpy as np
import pandas as pd
from scipy.special import expit

from fedmolar_analysis.evidence.messages import NoisyHistogram
from fedmolar_analysis.evidence.predictions import read_run
from fedmolar_analysis.evidence.protocol import over_sites
from fedmolar_analysis.render.document import Block, Paragraph, ReportTable
from fedmolar_analysis.render.wording import in_prose, listing, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.rows import estimate_cells
from fedmolar_analysis.roles import COMBINED, LOCAL
from fedmolar_analysis.sections.columns import interval_column
from fedmolar_analysis.stats.estimates import ALPHA
from fedmolar_analysis.task import Endpoint

_SHARED = "exact"
_HEADS = {_SHARED: "the shared head", LOCAL: "this hospital's own head", COMBINED: "their combination"}
# What the coordinator's report says in place of the comparison with local training.
LOCAL_QUESTION = Paragraph(
    "A hospital's own model never leaves it, so each hospital's own report has the answer for that hospital. An "
    "unbounded study would answer it for all, such as the preset exact, if every hospital consents to what that "
    "reveals.",
    "Is it better than local training? That is answered only at the hospitals.",
    "answer",
)


def histogram_blocks(findings: Findings, histogram: NoisyHistogram) -> list[ReportTable]:
    """Return the `histogram` from which all of `findings` follow, with each bin's observed and predicted risk."""
    parts = zip(findings.task.endpoints, histogram.by_endpoint, strict=True)
    return [_histogram_table(*part, f"histogram{f'-{place + 1}' * (place > 0)}") for place, part in enumerate(parts)]


def _histogram_table(endpoint: Endpoint, histogram: NoisyHistogram, name: str) -> ReportTable:
    (negatives, positives), edges = np.array(histogram.counts), np.array([-np.inf, *histogram.edges, np.inf])
    risks = expit((histogram.slope or 1) * edges + (histogram.intercept or 0))
    patients = pd.Series(negatives + positives)
    table = pd.DataFrame(
        {
            "logit_from": edges[:-1],
            "logit_to": edges[1:],
            "negatives": negatives,
            "positives": positives,
            "noise": histogram.deviation,
            "risk_from": risks[:-1],
            "risk_to": risks[1:],
            "observed_risk": (positives / patients).clip(0, 1).where(patients > 4 * histogram.deviation),
        }
    )
    shown = {
        "Predicted risk": [f"{low:.2f} to {high:.2f}" for low, high in pairwise(risks)],
        endpoint.negative: table["negatives"].map("{:.1f}".format),
        endpoint.positive: table["positives"].map("{:.1f}".format),
        "Observed risk": table["observed_risk"],
    }
    caption = (
        f"All that the sites told of their held-out patients. Each count has noise with a standard deviation of "
        f"{histogram.deviation:.2f}, so it can be negative. A bin that is mostly noise has no observed risk."
    )
    return ReportTable(table, name, caption, pd.DataFrame(shown))


def choice_blocks(findings: Findings) -> list[Block]:
    """Return which head a hospital should use, if `findings` are those of its own report on a bounded study.

    A head is ruled out if another beats it, with Bonferroni's correction for the three pairs.
    """
    evidence, sample = findings.shown, findings.shown.sample("test")
    if COMBINED not in sample.models or not evidence.roles.local:
        return []
    models = {arm: evidence.roles.model_at(arm, evidence.sites[0]) for arm in _HEADS}
    gaps = {(one, other): sample.difference(models[one], models[other]) for one, other in permutations(_HEADS, 2)}
    beaten = {second for (_, second), gap in gaps.items() if (gap.z or 0) > 0 and (gap.p or 0) < ALPHA / 3}
    left = [_HEADS[arm] for arm in _HEADS if arm not in beaten]
    aucs = {arm: sample.auc(model) for arm, model in models.items()}
    lead = f"Use {left[0]}." if len(left) == 1 else f"These cases cannot tell between {listing(left)}."
    text = sentences(
        f"On this hospital's {sample.cases:,} held-out cases, the AUC was "
        f"{listing(f'{in_prose(auc)} for {_HEADS[arm]}' for arm, auc in aucs.items())}."
        if aucs[LOCAL].value is not None
        else "The held-out cases here are of one class, so there is no AUC.",
        beaten and f"Significantly behind: {listing(_HEADS[arm] for arm in _HEADS if arm in beaten)}.",
        all((auc.low or 0) <= 0.5 for auc in aucs.values()) and "None is shown to beat chance here.",
        "The files are in models/. Only the shared head is private: keep the other two, and this report, here.",
    )
    table = pd.DataFrame(
        {"model": models[arm], **estimate_cells("auc", auc), "ruled_out": arm in beaten} for arm, auc in aucs.items()
    )
    return [Paragraph(text, f"Which model? {lead}", "answer"), ReportTable(table, "choice", "", display="file")]


def cost_blocks(findings: Findings, predictions: pd.DataFrame) -> list[Block]:
    """Return what privacy cost the `findings` of a simulated bounded study, from the `predictions` that only it has."""
    own = predictions[predictions["model"].str.startswith(f"{LOCAL}:")]
    shared = predictions[predictions["model"] == _SHARED].set_index("case")
    means = {name: (own[name] + own["case"].map(shared[name])) / 2 for name in findings.task.columns("logit")}
    (exact,) = read_run(pd.concat([predictions, own.assign(model=COMBINED, **means)]), findings.task, findings.options)
    names = {_SHARED: "Private, shared", "centralized": "Pooled, without noise", LOCAL: "Each site's own"}
    table = pd.DataFrame(
        {
            "name": name,
            "model": arm,
            **estimate_cells("auc", exact.sample("test").auc(arm)),
            **estimate_cells("mean_within_site_auc", over_sites(exact.site_aucs(arm))),
        }
        for arm, name in (names | {COMBINED: "Own and shared combined"}).items()
        if arm in exact.roles.arms
    )
    shown = {
        "Head": table["name"],
        "AUC, pooled": interval_column(table, "auc"),
        "AUC, mean within sites": interval_column(table, "mean_within_site_auc"),
    }
    text = (
        "Only a simulation can score the same held-out cases exactly. The private head's AUC was then "
        f"{in_prose(exact.sample('test').auc(_SHARED))}, and that of a head fitted without noise exceeded it by "
        f"{in_prose(exact.sample('test').difference('centralized', _SHARED), signed=True)}."
    )
    return [
        Paragraph(text, "What privacy cost.", see=("cost-of-privacy",)),
        ReportTable(
            table,
            "cost-of-privacy",
            "Exact test AUCs, which real sites would not send, with 95% intervals.",
            pd.DataFrame(shown),
        ),
    ]
