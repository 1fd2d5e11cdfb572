"""The pooled test set (the paper's Table 5 and Figure 5), and the tests (its Table 6)."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import pandas as pd

from fedmolar_analysis.evidence.protocol import Evidence
from fedmolar_analysis.options import THRESHOLD_DATA
from fedmolar_analysis.plots.roc_curves import pooled_roc
from fedmolar_analysis.render.document import Block, Figure, Paragraph, Section
from fedmolar_analysis.render.wording import cases_in_round_figures, folds_and_seeds, number, p_value
from fedmolar_analysis.results import comparisons, metrics
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.hypotheses import ALIKE, hypothesis_rows
from fedmolar_analysis.results.rows import Row
from fedmolar_analysis.roles import POOLED, home_of
from fedmolar_analysis.sections.columns import (
    interval_column,
    performance_columns,
    predictive_columns,
    tabled,
    text_column,
)
from fedmolar_analysis.sections.statement import threshold_rule

_MOST_DRAWN = 40
_TESTS = {"delong": "DeLong", "obuchowski": "Obuchowski", "within_site": "within-site", "wilcoxon": "Wilcoxon"}


def pooled_section(findings: Findings) -> Section:
    evidence, sample, options = findings.shown, findings.shown.sample("test"), findings.options
    result = findings.metrics.where(split="test", site=POOLED).each(metrics.with_fitting_interval)
    caption = (
        f"Every model on the pooled test set, at its one threshold, which {threshold_rule(options)} on "
        f"{THRESHOLD_DATA[options.threshold_data]} data."
    )
    if evidence.scale != "rank" and len(result.shown) and result.shown["tp"].notna().any():
        caption += f" {threshold_scale(findings)}"
    if evidence.frozen:
        caption = "Every model on all the cases, at the threshold in its file, shown as the probability that it gives."
    if sample.ranked:
        caption += " AUC intervals are " + ("clustered by patient." if sample.patients_repeat else "DeLong's.")
    if any(sample.error_bound(model) is not None for model in sample.ranked):
        caption += " The AUC comes from histograms, and binning can have moved it by at most the bound."
    name = "pooled-test" if sample.ranked_cases else "pooled-counts"
    blocks: list[Block] = [*tabled(result, name, caption, lambda rows: performance_columns(rows, Model="model"))]
    blocks += _predictive_values(findings)
    if drawn := [row for row in result.rows[evidence] if row["model"] in sample.ranked]:
        caption = (
            "ROC curves on the pooled test set. The legend gives each arm's AUC. Markers and confusion matrices are "
            "at each model's threshold: TN and TP are true negatives and positives, FN and FP false ones."
        )
        if findings.best:
            caption += " Each curve is a mean over folds and seeds, so its marker can lie off it."
        if len(drawn) > _MOST_DRAWN:
            caption += f" Only the first {_MOST_DRAWN} models are drawn."
        blocks.append(Figure(pooled_roc(evidence, drawn[:_MOST_DRAWN]), "roc-pooled", caption))
    blocks += tabled(
        findings.metrics,
        "metrics",
        "Every model at every site." if evidence.frozen else "Every model at every site, on validation and test data.",
        partial(performance_columns, Model="model", Data="split", Site="site"),
        "file",
        metrics.COLUMNS,
    )
    return Section("Pooled test set", blocks)


def _predictive_values(findings: Findings) -> list[Block]:
    (negative, positive), tested = (
        findings.classes,
        findings.metrics.where(lambda row, _: row["tp"] is not None, split="test"),
    )
    caption = (
        f"Calls at each model's threshold, on the pooled test set. The positive predictive value (PPV) is the share of "
        f"{positive} calls that were right, and the negative predictive value (NPV) the share of {negative} calls. "
        "Both hold only at this prevalence."
    )
    lacking = any(row["tp"] is None for row in findings.metrics.where(split="test", site=POOLED).rows[findings.shown])
    left_out = " Models with no threshold are left out." if lacking else ""
    caption += left_out
    by_site = tested.where(lambda row, _: row["site"] != POOLED and home_of(row["model"]) in (None, row["site"]))
    blocks = tabled(tested.where(site=POOLED), "predictive-values", caption, partial(predictive_columns, Model="model"))
    if len(findings.shown.sites) > 1:
        caption, columns = (
            f"PPV and NPV on each site's test cases.{left_out}",
            partial(predictive_columns, Site="site", Model="model"),
        )
        blocks += tabled(by_site, "predictive-values-by-site", caption, columns, "folded")
    return [*blocks]


def threshold_scale(findings: Findings) -> str:
    """What the column Threshold holds."""
    evidence, tail = (
        findings.shown,
        ". Each fold has its own, so their range is shown." if findings.best and findings.best.folds > 1 else ".",
    )
    fitted = [fit.slope is not None for model in evidence.roles.models for fit in evidence.platt(model).values()]
    if not any(fitted):
        return f"Thresholds are given as the models' own probabilities, which are not calibrated{tail}"
    unfitted = "" if all(fitted) else " A model that could not be calibrated keeps its own probability."
    return f"Thresholds are given as calibrated probabilities{tail}{unfitted}"


def scope_sentences(findings: Findings) -> list[str]:
    """How several trainings are put together. One training needs no word."""
    if (best := findings.best) is None:
        return []
    repeats = folds_and_seeds(best.folds, len(best.by_seed))
    sentences = [f"AUCs and ROC curves are means over {repeats}."] if repeats else []
    if len({entry.variant for entry in findings.ranked}) > 1:
        sentences.insert(0, f"These results are those of the variant {best.variant}, chosen on validation data.")
    if best.folds > 1:
        sentences.append("Each case is counted under the threshold and calibration of its own fold.")
    if len(best.by_seed) > 1:
        sentences.append(f"Counts and probabilities are those of seed {min(best.by_seed)}.")
    return sentences


def scope_section(findings: Findings) -> Section:
    files = "Each file NAME-overall.csv holds what is shown below, and NAME.csv every variant, fold and seed apart."
    return Section(
        "Over all folds and seeds", [Paragraph(" ".join([*scope_sentences(findings), files]))] if findings.best else []
    )


def tests_section(findings: Findings) -> Section:
    every, blocks = findings.comparisons, [*_hypotheses(findings), *_delong(findings), *_wilcoxon(findings)]
    if len(every.where(test=comparisons.WITHIN_SITE).every):
        overall = every.where(lambda row, _: row["difference"] is not None, site=POOLED)
        caption = (
            "Every test over all sites. The within-site test takes the mean of the sites' differences. α is "
            "Bonferroni's within each family; federated against local within sites is uncorrected."
        )
        blocks += tabled(overall, "tests", caption, _test_columns, "folded")
    by_site = every.where(lambda row, _: row["site"] != POOLED)
    blocks += tabled(by_site, "tests-by-site", "Paired tests on each site's own test cases.", _test_columns, "folded")
    blocks += tabled(every, "comparisons", "Every paired test.", _test_columns, "file", comparisons.COLUMNS)
    return Section("Statistical tests", blocks)


def pairs_section(findings: Findings) -> Section:
    """For models among which no hypothesis was declared."""
    tested = findings.comparisons.where(lambda row, _: row["test"] != "wilcoxon" and row["difference"] is not None)
    caption = (
        "Paired tests of the AUC, with Bonferroni's α. Where patients repeat, Obuchowski's test is the one to report."
    )
    return Section("Models in pairs", [*tabled(tested, "comparisons", caption, _test_columns)])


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
    about = {"Site": rows["site"].replace(POOLED, ""), "Test": rows["test"].map(_TESTS), "Data": rows["split"]}
    return _comparison_columns(rows, about)


def _hypotheses(findings: Findings) -> list[Block]:
    def columns(rows: pd.DataFrame) -> dict[str, object]:
        rows = rows[rows["arm"] == findings.shown.roles.primary]
        needed = text_column(rows, "cases_needed", cases_in_round_figures)
        alike = rows["note"].str.contains(ALIKE)
        verdicts = {"Verdict": list(rows["verdict"].mask(alike, "the same")), "Test cases needed": needed}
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
            shown["Clustered 95% CI"] = [
                text.partition(" (")[2][:-1] for text in interval_column(clustered, "difference")
            ]
            shown["Clustered p"] = text_column(clustered, "p", p_value)
            shown["Significant, clustered"] = list(clustered["significant"])
        return shown

    pooled = findings.comparisons.where(
        lambda row, evidence: row["test"] in ("delong", "obuchowski") and evidence.sample("test").ranked_cases > 0,
        site=POOLED,
    )
    kept = pooled.where(in_papers_families)
    caption = (
        "Paired tests on the pooled test set (DeLong et al., 1988). α is Bonferroni's within each family; the primary "
        "comparison, centralized against federated, is uncorrected."
    )
    if findings.shown.sample("test").patients_repeat:
        caption += " Patients repeat, so Obuchowski's clustered test stands beside DeLong's, and is the one to report."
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
    blocks: list[Block] = [*tabled(result, "wilcoxon", caption, columns)]
    if any(comparisons.HOPELESS in row["note"] for row in result.rows[findings.shown]):
        text = "It could not be significant even if every site favoured the same arm, so it says nothing either way."
        blocks.append(Paragraph(text, "There are too few sites for the Wilcoxon test.", "warning"))
    return blocks
