"""The few results that a command prints when it ends, read from the report's own tables so that the two agree."""

from __future__ import annotations

import pandas as pd

from fedmolar.runs.folder import RunFolder
from fedmolar_analysis.files import unescape_cell
from fedmolar_analysis.render.wording import number
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.sections.columns import interval_column
from fedmolar_analysis.sections.leaderboard import readable

_TEXT = dict.fromkeys(["model", "arm", "variant", "site", "worst_site"], unescape_cell)


def closing_table(run: RunFolder) -> tuple[str, pd.DataFrame]:
    """Return a title and rows of text on the test results of a finished `run`."""
    data = " on phantoms" if run.read_info().phantoms else ""
    if (path := run.path / "tables" / "leaderboard.csv").exists():
        board = readable(pd.read_csv(path, converters=_TEXT))
        shown = board.drop(columns=["Worst site", "MB sent", "Seconds", "p (Holm)", "note"], errors="ignore")
        return f"Leaderboard{data}", shown
    test = pd.read_csv(run.path / "tables" / "metrics.csv", converters=_TEXT).query("split == 'test'")
    pooled = test[(test["site"] == POOLED) & test["auc"].notna()]
    rows = pd.concat([pooled, test[~test["model"].isin(pooled["model"])]])
    keys = ["model", *(key for key in ("variant", "fold", "seed", "site") if rows[key].nunique() > 1)]
    columns = {
        **{key.capitalize(): [str(value) for value in rows[key]] for key in keys},
        "Patients, with noise" if run.read_info().released else "Cases": [number(n, 0) for n in rows["n"]],
        "AUC (95% CI)": interval_column(rows, "auc"),
        **{name.capitalize(): [number(value) for value in rows[name]] for name in ("sensitivity", "specificity")},
    }
    return f"Test results{data}", pd.DataFrame(columns)
