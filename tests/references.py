"""The reference values in fixtures/, and tables built from them."""

import json
from pathlib import Path

import pandas as pd

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURES / "stats/expected.json").read_text())
PAIRED = json.loads((FIXTURES / "stats/paired_inputs.json").read_text())
TOLERANCE = 1e-10


def wide_scores(name):
    return pd.read_csv(FIXTURES / f"stats/scores/{name}.csv")


def long_scores(name):
    wide = wide_scores(name).rename(columns={"case_id": "case"})
    return wide.melt(["case", "site", "patient", "label"], var_name="model", value_name="score")


def usable(variance):
    """R writes a missing variance as text."""
    return not isinstance(variance, str | None) and variance > 1e-20
