"""A site's answers to the queries of a differentially private fit.

Each is drawn once and stored. Fresh noise for a repeated query would let the server average the noise away.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from fedmolar.data.splits import TRAIN
from fedmolar.models.tensor_files import Arrays, load_arrays, load_record, save_arrays
from fedmolar.privacy.noise import clipped_sum, with_noise
from fedmolar.privacy.private_head import Query, expected_shapes, patient_parts, queries
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import SUMS
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import Question
from fedmolar.site.context import SiteContext
from fedmolar.site.features import FeatureStore
from fedmolar.site.ledger import Ledger
from fedmolar.site.masking import CHANGED_REQUEST, request_hash
from fedmolar_analysis.files import read_json, write_json


def noisy_sum(context: SiteContext, site: str, question: Question, arrays: Arrays) -> np.ndarray:
    """Return the one answer of `site` to `question` and its `arrays`, having charged the ledger of `context`."""
    training = question.training
    features = context.kept(FeatureStore).read(site, training, question.encoder)
    series = queries(context.plan.settings_of(training).privacy)
    # An array of another shape might fit only one number of cases, and so show that number.
    shapes = {name: array.shape for name, array in arrays.items() if array.dtype == np.float64}
    if question.step >= len(series) or shapes != expected_shapes(features.shape[1]):
        raise SendableError("the task is no step of a differentially private fit.")
    folder = context.privacy_folder(site) / training.key / "noisy"
    folder.mkdir(parents=True, exist_ok=True)
    stored, asked = folder / f"{question.step}.safetensors", request_hash(question, arrays)
    with FileLock(folder / "lock"):
        _pay_once(context, training, folder / "paid.json")
        if not stored.exists():
            save_arrays(stored, {SUMS: _draw(context, site, training, series[question.step], arrays, features)}, asked)
        elif load_record(stored) != asked:
            raise SendableError(CHANGED_REQUEST)
        return load_arrays(stored)[SUMS]


def _pay_once(context: SiteContext, training: Training, receipt: Path) -> None:
    """The receipt lies with the stored answers. If they are deleted, the model is paid for again."""
    plan, privacy = context.plan, context.plan.settings_of(training).privacy
    paid_for = {"privacy": privacy.model_dump(mode="json"), "noise_shared_by": plan.roster if plan.secure else []}
    if not receipt.exists():
        if not context.simulated:
            Ledger(context.policy).charge(context.study_folder.name, training.key, privacy)
        write_json(receipt, paid_for)
    elif read_json(receipt) != paid_for:
        raise SendableError(CHANGED_REQUEST)


def _draw(
    context: SiteContext, site: str, training: Training, query: Query, arrays: Arrays, features: np.ndarray
) -> np.ndarray:
    data, rows = context.data(site), context.rows(site, training, TRAIN)[site]
    patients = pd.factorize(data.cases["patient"].to_numpy()[rows])[0]
    parts = patient_parts(query, features[rows].astype(np.float64), data.labels[rows], patients, arrays)
    shares = len(context.plan.roster) if context.shares_noise else 1
    return with_noise(clipped_sum(parts), query.deviation / np.sqrt(shares))
