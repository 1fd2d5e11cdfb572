"""The pooled test set (the paper's Table 5 and Figure 5), and the tests (its Table 6)."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import pandas as pd

from fedmolar_analysis.evidence.protocol import Evidence
from fedmolar_analysis.options import THRESHOLD_DATA
from fedmolar_analysis.plots.roc_curves import roc_figure
from fedmolar_analysis.render.document import Block, Figure, Paragraph
from fedmolar_analysis.render.style import Palette
from fedmolar_analysis.render.wording import (
    cases_in_round_figures,
    folds_and_seeds,
    number,
    p_value,
    sentences,
)
from fedmolar_analysis.results import comparisons, metrics
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.hypotheses import hypothesis_rows
from fedmolar_analysis.results.rows import Row
from fedmolar_analysis.roles import POOLED, home_of
from fedmolar_analysis.sections.answer import names_of
from fedmolar_analysis.sections.columns import (
    interval_column,
    performance_columns,
    predictive_columns,
    shown_metrics,
    tabled,
    text_column,
)
from fedmolar_analysis.sections.statement import threshold_rule

_MOST_DRAWN = 20
_TESTS = {"delong": "DeLong", "obuchowski": "Obuchowski", "within_site": "within-site", "wilcoxon": "Wilcoxon"}
_TOO_FEW_SITES = Paragraph(
    "It could not be significant even if every site favoured the same arm, so it says nothing either way.",
    "There are too few sites for the Wilcoxon test.",
    "warning",
)


def pooled_blocks(findings: Findings) -> list[Block]:
    """Return every model of `findings` on the pooled test set, and the file of all metrics."""
    evidence, sample, options = findings.shown, findings.shown.sample("test"), findings.options
    result = shown_metrics(findings).where(split="test", site=POOLED)
    chosen = sentences(
        f"Every model on the pooled test set, at its one threshold, which {threshold_rule(options)} on "
        f"{THRESHOLD_DATA[options.threshold_data]} data.",
        any(row["tp"] is not None for row in result.rows[evidence]) and threshold_scale(findings),
    )
    if sample.noisy:
        chosen = "The model on the held-out patients, at its threshold."
    given = "Every model on all the cases, at the threshold in its file, shown as the probability that it gives."
    at_threshold = given if evidence.frozen else chosen
    caption = sentences(
        at_threshold if sample.binary else "Every model's mean AUC over the endpoints, on the pooled test set.",
        sample.ranked and sample.patients_repeat and "AUC intervals are clustered by patient.",
        any(sample.error_bound(model) is not None for model in sample.ranked)
        and "The AUC comes from histograms, and binning can have moved it by at most the bound.",
    )
    name = "pooled-test" if sample.ranked_cases else "pooled-counts"
    everywhere = f"Every model at every site{'' if evidence.frozen else ', on validation and test data'}."
    return [
        *tabled(result, name, caption, partial(performance_columns, Model="model")),
        *_predictive_values(findings),
        *tabled(
            findings.metrics,
            "metrics",
            everywhere,
            partial(performance_columns, Model="model", Data="split", Site="site"),
            "file",
            metrics.COLUMNS,
        ),
    ]


def roc_blocks(findings: Findings) -> list[Figure]:
    """Return the ROC curves of `findings` on the pooled test set, under the manuscript's names."""
    evidence, names, sample = findings.shown, names_of(findings), findings.shown.sample("test")
    rows = findings.metrics.where(split="test", site=POOLED).rows[evidence]
    drawn = [row for row in rows if row["model"] in sample.ranked and row["model"] in names and sample.binary]
    caption = sentences(
        "ROC curves and AUCs on the pooled test set.",
        findings.best and "Each curve is a mean over trainings, so its marker can lie off it.",
        "Markers and counts are at each model's threshold: true and false negatives (TN, FN) and positives (TP, FP).",
        sample.noisy and "Counts are of patients, and noisy.",
        len(drawn) > _MOST_DRAWN and f"Only the first {_MOST_DRAWN} models are drawn.",
    )
    palette = Palette(evidence.roles.models, names)
    return [Figure(roc_figure({"": (sample, drawn[:_MOST_DRAWN])}, palette), "roc-pooled", caption)] if drawn else []


def _predictive_values(findings: Findings) -> list[Block]:
    negative, positive = findings.endpoint.names
    tested = shown_metrics(findings).where(lambda row, _: row["tp"] is not None, split="test")
    lacking = any(row["tp"] is None for row in findings.metrics.where(split="test", site=POOLED).rows[findings.shown])
    left_out = " Models with no threshold are left out." if lacking else ""
    caption = (
        f"Calls at each model's threshold, on the pooled test set. The positive predictive value (PPV) is the share of "
        f"{positive} calls that were right, and the negative predictive value (NPV) the share of {negative} calls. "
        f"Both hold only at this prevalence.{left_out}"
    )
    by_site = tested.where(lambda row, _: row["site"] != POOLED and home_of(row["model"]) in (None, row["site"]))
    blocks = tabled(tested.where(site=POOLED), "predictive-values", caption, partial(predictive_columns, Model="model"))
    if len(findings.shown.sites) > 1:
        caption = f"PPV and NPV on each site's test cases.{left_out}"
        blocks += tabled(
            by_site,
            "predictive-values-by-site",
            caption,
            partial(predictive_columns, Site="site", Model="model"),
            "folded",
        )
    return [*blocks]


def threshold_scale(findings: Findings) -> str:
    """Return what the column Threshold holds for `findings`, or "" where it is the raw score."""
    evidence = findings.shown
    fitted = [fit.slope is not None for model in evidence.roles.models for fit in evidence.platt(model).values()]
    scale = "calibrated probabilities" if any(fitted) else "the models' own probabilities, which are not calibrated"
    return sentences(
        evidence.scale != "rank" and f"Thresholds are given as {scale}.",
        any(fitted) and not all(fitted) and "A model that could not be calibrated keeps its own probability.",
    )


def scope_sentences(findings: Findings) -> str:
    """Return how the trainings in `findings` are put together, or "" for one training."""
    if (best := findings.best) is None:
        return ""
    variants, repeats = {entry.variant for entry in findings.ranked}, folds_and_seeds(best.folds, len(best.by_seed))
    return sentences(
        len(variants) > 1 and f"These results are those of the variant {best.variant}, chosen on validation data.",
        repeats and f"AUCs and ROC curves are means over {repeats}.",
        best.folds > 1 and "Each case is counted under the threshold and calibration of its own fold.",
        len(best.by_seed) > 1 and f"Counts and probabilities are those of seed {min(best.by_seed)}.",
    )


def scope_blocks(findings: Findings) -> list[Block]:
    """Return how the several trainings in `findings` are put together, on the page and in the files."""
    files = "Each file NAME-overall.csv holds what is shown here, and NAME.csv every variant, fold and seed apart."
    return [Paragraph(sentences(scope_sentences(findings), files))] if findings.best else []


def comparison_blocks(findings: Findings) -> list[Block]:
    """Return the tests of the hypothesis in `findings`, and every paired test."""
    every = findings.comparisons
    within = len(every.where(test=comparisons.WITHIN_SITE).every) > 0
    overall = every.where(lambda row, _: within and row["difference"] is not None, site=POOLED)
    by_site = every.where(lambda row, _: row["site"] != POOLED)
    caption = (
        "Every test over all sites. The within-site test takes the mean of the sites' differences. α is "
        "Bonferroni's within each family; federated against local within sites is uncorrected."
    )
    return [
        *_hypotheses(findings),
        *_delong(findings),
        *_wilcoxon(findings),
        *tabled(overall, "tests", caption, _test_columns, "folded"),
        *tabled(by_site, "tests-by-site", "Paired tests on each site's own test cases.", _test_columns, "folded"),
        *tabled(every, "comparisons", "Every paired test.", _test_columns, "file", comparisons.COLUMNS),
    ]


def _comparison_columns(rows: pd.DataFrame, between: Mapping[str, object]) -> dict[str, object]:
    return {
        "Comparison": [f"{first} − {second}" for first, second in zip(rows["first"], rows["second"], strict=True)],
        "AUC difference (95% CI)": interval_column(rows, "difference"),
        **between,
        "p": text_column(rows, "p", p_value),
        "α": text_column(rows, "alpha", "{:.3g}".format),
        **({"Significant": list(rows["significant"])} if "significant" in rows else {}),
        "note": list(rows["note"]),
    }


def _test_columns(rows: pd.DataFrame) -> dict[str, object]:
    return _comparison_columns(
        rows, {"Site": rows["site"].replace(POOLED, ""), "Test": rows["test"].map(_TESTS), "Data": rows["split"]}
    )


def _hypotheses(findings: Findings) -> list[Block]:
    def columns(rows: pd.DataFrame) -> dict[str, object]:
        rows = rows[rows["arm"] == findings.shown.roles.primary]
        verdicts = {
            "Verdict": list(rows["verdict"].mask(rows["alike"], "the same")),
            "Test cases needed": text_column(rows, "cases_needed", cases_in_round_figures),
        }
        return {"Question": list(rows["question"]), **_comparison_columns(rows, {}), **verdicts}

    caption = (
        "The hypothesis, tested. At home is a site's own test cases, and away is the pooled test set. Rows for single "
        "local models have Bonferroni's α; the intervals are not widened for it. The p for non-inferiority is "
        f"one-sided, against a margin of {findings.options.margin:g}."
    )
    return [*tabled(findings.result(hypothesis_rows), "hypotheses", caption, columns)]


def _delong(findings: Findings) -> list[Block]:
    def in_papers_families(row: Row, evidence: Evidence) -> bool:
        return row["family"] != comparisons.OTHER_PAIRS and row["first"] in evidence.roles.featured

    def columns(both: pd.DataFrame) -> dict[str, object]:
        rows, clustered = both[both["test"] == "delong"], both[both["test"] == "obuchowski"]
        shown = _comparison_columns(rows, {"z": text_column(rows, "statistic", lambda z: number(z, 2))})
        if len(clustered):
            limits = clustered[["low", "high"]].map(partial(number, signed=True)).to_numpy()
            shown |= {
                "Clustered 95% CI": [low and f"{low} to {high}" for low, high in limits],
                "Clustered p": text_column(clustered, "p", p_value),
                "Significant, clustered": list(clustered["significant"]),
            }
        return shown

    pooled = findings.comparisons.where(
        lambda row, evidence: row["test"] in ("delong", "obuchowski") and evidence.sample("test").ranked_cases > 0,
        site=POOLED,
    )
    kept = pooled.where(in_papers_families)
    caption = sentences(
        "Paired tests on the pooled test set (DeLong et al., 1988). α is Bonferroni's within each family; the primary "
        "comparison, centralized against federated, is uncorrected.",
        findings.shown.sample("test").patients_repeat
        and "Patients repeat, so Obuchowski's clustered test stands beside DeLong's, and is the one to report.",
    )
    return [*tabled(kept if len(kept.shown) else pooled, "delong", caption, columns)]


def _wilcoxon(findings: Findings) -> list[Block]:
    def columns(rows: pd.DataFrame) -> dict[str, object]:
        about = {"Data": rows["split"], "Sites": rows["sites"], "W+": text_column(rows, "statistic", "{:g}".format)}
        return _comparison_columns(rows, about | {"Shapiro–Wilk p": text_column(rows, "shapiro_p", p_value)})

    result = findings.comparisons.where(
        lambda row, evidence: {row["first"], row["second"]} <= set(evidence.roles.featured), test="wilcoxon"
    )
    caption = (
        "Whether one arm is ahead from site to site: Wilcoxon's signed-rank test of the sites' AUCs, with an exact p "
        "and Bonferroni's α. The difference is that at a typical site (Hodges and Lehmann, 1963), and W+ the sum of "
        "the ranks that favour the first arm. Shapiro–Wilk tests whether the differences are normally distributed."
    )
    hopeless = [row["hopeless"] for row in result.rows[findings.shown] if row["p"] is not None]
    return [*tabled(result, "wilcoxon", caption, columns), *([_TOO_FEW_SITES] if hopeless and all(hopeless) else [])]
