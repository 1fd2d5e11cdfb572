import numpy as np
import pandas as pd
import pytest

from fedmolar_analysis import AnalysisOptions, InputError
from fedmolar_analysis.evidence.predictions import read_cases
from synthetic_run import cases_at, predictions_for


def read(table, kinds=None):
    return read_cases(table, AnalysisOptions(), kinds)


def small():
    return pd.DataFrame({"case": list("xyzxyz"), "model": list("aaabbb"), "label": [0, 1, 1] * 2, "score": 0.5})


def changed(row, **values):
    table = small().astype(object)
    for column, value in values.items():
        table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (small().drop(index=4), "different cases: b lacks 1 of the 3 test cases, such as y"),
        (changed(5, case="w"), "different cases"),
        (changed(2, case="y"), "Rows 1 and 2: case y is repeated for model a"),
        (changed(3, label=1), "Rows 0 and 3: case x has conflicting label values, '0' and '1'"),
        (small().assign(site=list("ssstss")), "conflicting site"),
        (small().assign(split=["test"] * 5 + ["validation"]), "conflicting split"),
        (changed(4, score=np.nan), "Row 4: score is missing"),
        (changed(4, score=np.inf), "finite"),
        (changed(4, label=2), "must be 0 or 1"),
        (changed(4, case=None), "case is empty"),
        (small().assign(seed=0.5), "whole number"),
        (small().assign(split="holdout"), "train, validation or test"),
        (small().assign(split="validation"), "no test cases"),
        (small().assign(site=["all", "s", "s"] * 2), "pooled"),
        (small().assign(site="north", model=["local:nord"] * 3 + ["b"] * 3), "Did you mean north"),
        (small().drop(columns="score"), "logit or score"),
        (
            small().assign(patient=list("ppq") * 2, split=["train", "test", "test"] * 2),
            "Patient p has cases in the test",
        ),
        (small().head(0), "no rows"),
    ],
)
def test_faulty_predictions_are_refused_with_the_cause(table, cause):
    with pytest.raises(InputError, match=cause):
        read(table)


def test_a_local_model_may_keep_to_its_own_site_but_no_other_model_may():
    table = predictions_for(cases_at(["a", "b"]))
    (training,) = read(table[(table.model != "local:a") | (table.site == "a")])
    assert "local:a" not in training.sample("test").models and "local:a" in training.sample("test", "a").models
    with pytest.raises(InputError, match="different cases"):
        read(table[(table.model != "fedavg") | (table.site == "a")])


def test_roles_come_from_names_unless_they_are_given():
    table = predictions_for(cases_at(["s10", "s2"]), ["local", "fedadam", "mine", "fedavg", "centralized"])
    assert read(table)[0].roles.models == ["centralized", "fedavg", "fedadam", "mine", "local:s2", "local:s10"]
    assert read(table, {"mine": "federated"})[0].roles.primary == "mine"
