"""A site's predictions table, as one matrix of logits for each variant, fold, seed and split."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedmolar_analysis.errors import InputError


class Key(NamedTuple):
    """What a message's group of models has in common: they were all scored on the same cases."""

    variant: str
    fold: int
    seed: int
    split: str

    @classmethod
    def of(cls, group: Mapping[str, Any]) -> Key:
        return cls(*(group[name] for name in cls._fields))


@dataclass(frozen=True)
class SiteScores:
    key: Key
    models: list[str]
    logits: np.ndarray  # models x cases
    positive: np.ndarray
    patients: np.ndarray  # whole numbers from 0

    def reason_to_withhold(self, min_cases: int) -> str:
        """Empty where both classes are large enough. The reason does not give away the count."""
        smaller = min(self.positive.sum(), (~self.positive).sum())
        return f"fewer than {min_cases} cases of a class" if smaller < min_cases else ""


def site_scores(predictions: pd.DataFrame) -> Iterator[SiteScores]:
    """An error raised here may reach the server, so it names no case or patient."""
    for (variant, fold, seed, split), rows in predictions.groupby(list(Key._fields)):
        key = Key(str(variant), int(fold), int(seed), str(split))
        where = f"the {split} data of variant {variant}, fold {fold}, seed {seed}"
        if rows.duplicated(["model", "case"]).any():
            raise InputError(f"A model scored a case twice in {where}.")
        logits = rows.pivot(index="model", columns="case", values="logit")
        if not np.isfinite(logits.to_numpy(float)).all():
            raise InputError(f"A model has a missing or infinite score in {where}.")
        cases = rows.drop_duplicates("case").set_index("case").loc[logits.columns]
        yield SiteScores(
            key=key,
            models=[str(model) for model in logits.index],
            logits=logits.to_numpy(float),
            positive=cases["label"].to_numpy() == 1,
            patients=_patient_numbers(cases["patient"]),
        )


def _patient_numbers(patients: pd.Series) -> np.ndarray:
    """A case with no patient id is a patient of its own."""
    numbers = pd.factorize(patients.mask(patients == ""))[0]
    unknown = numbers < 0
    numbers[unknown] = numbers.max() + 1 + np.arange(unknown.sum())
    return numbers


def groups_by_key(message: Mapping[str, Any] | None) -> dict[Key, dict[str, Any]]:
    """The groups of a message, withheld ones included. A message that never came has none."""
    return {Key.of(group): group for group in (message or {}).get("groups", [])}
