"""The tables as the page shows them."""

from __future__ import annotations

import math

import pandas as pd

from fedmolar_analysis.render.wording import number
from fedmolar_analysis.roles import POOLED, home_of, natural_key
from fedmolar_analysis.sections.columns import interval_column, probability_text, significance_columns, text_column
from fedmolar_analysis.unpooled.comparisons import WITHIN_SITE
from fedmolar_analysis.unpooled.evidence import SPLITS
from fedmolar_analysis.unpooled.metrics import NO_CALIBRATION

_TESTS = {"delong": "DeLong", "obuchowski": "Obuchowski", WITHIN_SITE: "within-site", "wilcoxon": "Wilcoxon"}
_AT_THRESHOLD = {"Sens.": "sensitivity", "Spec.": "specificity", "Acc.": "accuracy", "F1": "f1", "J": "youden_j"}


def at_home(metrics: pd.DataFrame) -> pd.DataFrame:
    """The rows of single sites, site by site, without other sites' local models."""
    pairs = zip(metrics["model"], metrics["site"], strict=True)
    rows = metrics.loc[[site != POOLED and home_of(model) in (None, site) for model, site in pairs]]
    return rows.iloc[sorted(range(len(rows)), key=lambda place: natural_key(rows["site"].iloc[place]))]


def sharing(table: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        return table
    sizes = {
        f"{split.capitalize()} pos./neg.": _classes(table, f"{split}_positives", f"{split}_cases") for split in SPLITS
    }
    return pd.DataFrame({"Site": table["site"], "Level": table["level"], **sizes, "note": table["note"]})


def performance(table: pd.DataFrame) -> pd.DataFrame:
    limits = {
        name: table[f"{name}_clustered"].astype(float).fillna(table[name].astype(float))
        for name in ("auc_low", "auc_high")
    }
    return pd.DataFrame(
        {
            **({} if (table["site"] == POOLED).all() else {"Site": table["site"]}),
            "Model": table["model"],
            "Pos./neg.": _classes(table, "positives", "n"),
            "AUC (95% CI)": interval_column(table.assign(**limits), "auc"),
            "Binning bound": text_column(
                table, "auc_error_bound", lambda bound: number(math.ceil(bound * 1e4) / 1e4, 4)
            ),
            **_at_threshold(table),
            "note": [note.removesuffix(NO_CALIBRATION).removesuffix("; ") for note in table["note"]],
        }
    )


def rules(table: pd.DataFrame) -> pd.DataFrame:
    worst = text_column(table, "worst_site_j", lambda j: number(j, 2))
    columns = {"Model": table["model"], "Rule": table["rule"], **_at_threshold(table), "Worst site's J": worst}
    return pd.DataFrame({**columns, "note": table["note"]})


def tests(table: pd.DataFrame) -> pd.DataFrame:
    where = ["" if site == POOLED else site for site in table["site"]]
    return pd.DataFrame(
        {
            "Comparison": [
                f"{first} − {second}" for first, second in zip(table["first"], table["second"], strict=True)
            ],
            "Site": where,
            "Test": table["test"].map(_TESTS),
            "Data": table["split"],
            "AUC difference (95% CI)": interval_column(table, "difference"),
            **significance_columns(table),
            "Significant": table["significant"],
            "note": table["note"],
        }
    )


def variants(table: pd.DataFrame) -> pd.DataFrame:
    ranges = table[["runs", "lowest_auc", "highest_auc"]].itertuples(index=False)
    names = {"variant": "Variant", "arm": "Arm", "runs": "Runs", "validation_auc": "Validation AUC", "auc": "Test AUC"}
    spread = [f"{number(low)} to {number(high)}" if runs > 1 else "" for runs, low, high in ranges]
    return table[list(names)].rename(columns=names).assign(**{"Range of the runs": spread, "note": table["note"]})


def _classes(table: pd.DataFrame, positives: str, cases: str) -> list[str]:
    pairs = zip(table[positives], table[cases], strict=True)
    return ["" if pd.isna(total) else f"{yes:.0f}/{total - yes:.0f}" for yes, total in pairs]


def _at_threshold(table: pd.DataFrame) -> dict[str, list[str]]:
    return {
        "Threshold": text_column(table, "threshold_probability", probability_text),
        **{heading: [number(value, 2) for value in table[column]] for heading, column in _AT_THRESHOLD.items()},
    }
