"""The pooled test set (the paper's Table 5 and Figure 5), and the tests (its Table 6)."""

from __future__ import annotations

import pandas as pd

from fedmolar_analysis.operating_points import THRESHOLD_DATA
from fedmolar_analysis.plots.roc_curves import pooled_roc
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import number, p_value
from fedmolar_analysis.results.comparisons import OTHER_PAIRS
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.hypotheses import hypothesis_rows
from fedmolar_analysis.results.metrics import pooled_rows
from fedmolar_analysis.sections.columns import (
    folded_if_long,
    interval_column,
    performance_table,
    significance_columns,
    text_column,
)

_MOST_DRAWN = 40


def pooled_section(findings: Findings) -> Section:
    replicate, data = findings.shown, THRESHOLD_DATA[findings.options.threshold_data]
    table = findings.table(lambda each: pooled_rows(each, findings.points[each]))
    rows = findings.select(table)
    blocks: list[Block] = []
    if len(rows):
        method = "DeLong's" if replicate.sample("test").patients is None else "clustered by patient"
        caption = (
            f"Every model on the pooled test set. Each has one threshold, chosen on {data} data by the rule "
            f"{findings.options.threshold_rule} and shown as an uncalibrated probability. AUC intervals are {method}."
        )
        blocks.append(ReportTable(table, "pooled-test", caption, performance_table(rows, Model="model")))
        caption = (
            "ROC curves on the pooled test set. The legend gives the AUC. Markers and confusion matrices are at each "
            "model's threshold: TN and TP are true negatives and positives, FN and FP false ones."
        )
        caption += f" Only the first {_MOST_DRAWN} models are drawn." * (len(rows) > _MOST_DRAWN)
        blocks.append(Figure(pooled_roc(replicate, rows.head(_MOST_DRAWN)), "roc-pooled", caption))
    caption = "Every model at every site, on validation and test data, for every variant, fold and seed."
    shown = findings.select(findings.metrics, split="test", site="all")
    shown = performance_table(shown, Model="model") if len(shown) else findings.metrics.head(0)
    return Section("Pooled test set", [*blocks, ReportTable(findings.metrics, "metrics", caption, shown, "file")])


def tests_section(findings: Findings) -> Section:
    caption = "Every pair of models, for every variant, fold and seed."
    rows = findings.select(findings.comparisons)
    shown = pd.DataFrame({**_pair_columns(rows), "Test": rows["test"], **significance_columns(rows)})
    everything = ReportTable(findings.comparisons, "comparisons", caption, shown, "file")
    return Section("Statistical tests", [*_hypotheses(findings), *_delong(findings), *_wilcoxon(findings), everything])


def _pair_columns(rows: pd.DataFrame) -> dict[str, object]:
    pairs = [f"{first} − {second}" for first, second in zip(rows["first"], rows["second"], strict=True)]
    return {"Comparison": pairs, "AUC difference (95% CI)": interval_column(rows, "difference")}


def _hypotheses(findings: Findings) -> list[Block]:
    table = findings.table(lambda replicate: hypothesis_rows(replicate, findings.options.margin))
    if not len(rows := findings.select(table, arm=findings.shown.roles.primary)):
        return []
    shown = pd.DataFrame(
        {
            "Question": rows["question"],
            **_pair_columns(rows),
            **significance_columns(rows),
            "Verdict": rows["verdict"],
            "Test cases to decide": text_column(rows, "cases_needed", "{:,}".format),
            "note": rows["note"],
        }
    )
    caption = (
        "The hypothesis, tested. At home is a site's own test cases, and away is the pooled test set. Rows for single "
        "local models have Bonferroni's α; the intervals are not widened for it. The p for non-inferiority is "
        f"one-sided, against a margin of {findings.options.margin:g}."
    )
    return [ReportTable(table, "hypotheses", caption, shown, folded_if_long(rows))]


def _delong(findings: Findings) -> list[Block]:
    rows, clustered = (findings.select(findings.comparisons, test=test) for test in ("delong", "obuchowski"))
    if rows.empty:
        return []
    # The paper's families, unless there are none; of several arms, the featured ones.
    kept = (rows["family"] != OTHER_PAIRS) & rows["first"].isin(findings.featured)
    kept = kept.to_numpy() if kept.any() else slice(None)
    rows, clustered = rows[kept], clustered[kept] if len(clustered) else clustered
    shown = {**_pair_columns(rows), "z": text_column(rows, "statistic", lambda z: number(z, 2))}
    shown |= significance_columns(rows) | {"Significant": list(rows["significant"]), "note": list(rows["note"])}
    caption = (
        "Paired DeLong tests on the pooled test set. α is Bonferroni's within each family; the primary comparison, "
        "centralized against federated, is uncorrected."
    )
    if len(clustered):
        caption += " Patients repeat, so Obuchowski's clustered test stands beside DeLong's, and is the one to report."
        shown["Clustered 95% CI"] = [text.partition(" (")[2][:-1] for text in interval_column(clustered, "difference")]
        shown["Clustered p"] = text_column(clustered, "p", p_value)
        shown["Significant, clustered"] = list(clustered["significant"])
    display = folded_if_long(rows)
    return [ReportTable(pd.concat([rows, clustered]), "delong", caption, pd.DataFrame(shown), display)]


def _wilcoxon(findings: Findings) -> list[Block]:
    rows = findings.select(findings.comparisons, test="wilcoxon")
    if rows.empty:
        return []
    rows = rows[rows["first"].isin(findings.featured) & rows["second"].isin(findings.featured)]
    shown = {
        **_pair_columns(rows),
        "Sites": rows["sites"],
        "Shapiro–Wilk p": text_column(rows, "shapiro_p", p_value),
        "W+": text_column(rows, "statistic", "{:g}".format),
        **significance_columns(rows),
        "Significant": rows["significant"],
        "note": rows["note"],
    }
    caption = (
        f"Exact paired Wilcoxon tests across the sites' {rows['split'].iloc[0]} AUCs, with Bonferroni's α. The "
        "difference is the Hodges–Lehmann estimate. Shapiro–Wilk tests whether the differences are normal."
    )
    blocks: list[Block] = [ReportTable(rows, "wilcoxon", caption, pd.DataFrame(shown))]
    if rows["note"].str.contains("cannot succeed").any():
        text = "So few sites differ that even the same direction at every one can never reach α."
        blocks.append(Paragraph(text, "The Wilcoxon test cannot succeed where the notes say so.", "warning"))
    return blocks
