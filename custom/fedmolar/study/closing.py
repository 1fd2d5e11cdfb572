"""The few results that a command prints when it ends."""

from __future__ import annotations

import pandas as pd

from fedmolar.study.plan import POOLED
from fedmolar.study.run_folder import RunFolder


def closing_table(run: RunFolder) -> tuple[str, pd.DataFrame]:
    """A title and rows of text, read from the report's own tables so that the two cannot disagree."""
    metrics = pd.read_csv(run.path / "tables" / "metrics.csv", dtype=str, keep_default_na=False)
    test = metrics[metrics["split"] == "test"]
    pooled = test[test["site"] == POOLED]
    rows = pd.concat([pooled, test[~test["model"].isin(pooled["model"])]])
    keys = ["model", *(key for key in ("variant", "fold", "seed", "site") if rows[key].nunique() > 1)]
    shown = rows[[*keys, "n"]].assign(
        AUC=_rounded(rows["auc"]),
        interval=(_rounded(rows["auc_low"]) + " to " + _rounded(rows["auc_high"])).where(rows["auc_low"] != "", ""),
        sensitivity=_rounded(rows["sensitivity"]),
        specificity=_rounded(rows["specificity"]),
    )
    return "Test results" + " on phantoms" * run.read_info().phantoms, shown.rename(
        columns={"interval": "95% interval"}
    )


def _rounded(values: pd.Series) -> pd.Series:
    return values.map(lambda text: f"{float(text):.3f}" if text else "")
