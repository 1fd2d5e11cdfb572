"""`fedmolar check`: all that a run would refuse, and the difference that the study's test set can show."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.api.forecast import forecast_study, power_of
from fedmolar.data.cases import Manifest
from fedmolar.data.checks import count_cases
from fedmolar.data.splits import TEST
from fedmolar.dental.study_data import check_data
from fedmolar.errors import InputError
from fedmolar.progress import phase, say
from fedmolar.settings.schema import Settings

_WITHIN_PATIENT = 0.5


@phase("Checking")
def check_study(paths: Sequence[Path], settings: Settings) -> Manifest:
    """Check the manifests at `paths` and the `settings` as a run would, short of fetching weights.

    Says all that it finds but the errors, and returns the cases with their findings.
    """
    manifest = check_data(paths, settings)
    if not manifest.cases.empty:
        # Torch takes seconds to load, which a mistyped file name must not wait for.
        from fedmolar.api.preflight import check_settings
        from fedmolar.protocol.plan import StudyPlan

        try:
            StudyPlan(settings=settings, sites=tuple(manifest.cases["site"].unique()), workers=("any",)).check()
            check_settings(settings, fetch_weights=False)
        except InputError as error:
            manifest.errors.append(str(error))
    power = _power(manifest, settings) if settings.split.holds_out and not manifest.errors else ""
    counts = count_cases(manifest.cases, manifest.task.classes)
    totalled = pd.concat([counts, counts.sum().to_frame("total").T]).rename_axis(index=None, columns="site")
    warnings = "\n".join(f"Warning: {warning}" for warning in manifest.warnings)
    parts = ["\n".join(manifest.notes), "" if counts.empty else totalled.to_string(), power, warnings]
    say("\n\n".join(filter(None, parts)))
    return manifest


def _power(manifest: Manifest, settings: Settings) -> str:
    if settings.privacy.bounded:
        return " ".join(forecast_study(settings, manifest.cases["site"].value_counts().tolist()).lines)
    tested = manifest.cases[np.any([split == TEST for split in manifest.splits.values()], axis=0)]
    endpoint = min(manifest.task.endpoints, key=lambda one: one.answers(tested["label"].to_numpy()).sum())
    positives = int(endpoint.answers(tested["label"].to_numpy()).sum())
    negatives = len(tested) - positives
    size = f"The test set has {len(tested):,} cases, {positives:,} of them {endpoint.positive}."
    if not positives or not negatives:
        return f"{size} It gives no AUC."
    per_patient = tested.groupby(["site", "patient"]).size()
    design_effect = 1 + _WITHIN_PATIENT * ((per_patient**2).sum() / len(tested) - 1)
    return (
        f"{size} {power_of(settings, positives / design_effect, negatives / design_effect)} "
        f"A patient's cases are taken to correlate by {_WITHIN_PATIENT}."
    )
