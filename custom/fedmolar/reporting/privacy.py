"""What a run says of its own protection: what was protected, and what is outside the guarantee."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from fedmolar.privacy.accounting import cost_against_one, cost_of, epsilon_of
from fedmolar.protocol.protection import LEAST_ROSTER
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import sets_epsilon, variants_of
from fedmolar.settings.schema import PrivacySettings
from fedmolar.strategies import ARMS, CENTRALIZED


class _Guarantee(NamedTuple):
    """Of one model of a variant, or of the whole study."""

    covers: str
    models: int
    epsilon: float
    delta: float
    epsilon_against_one_site: float | None  # Where sites share the noise.


def guarantees(info: RunInfo) -> list[_Guarantee]:
    """Return one for each variant in `info` with an epsilon, and last the study's, at the least of their deltas."""
    settings, sites = info.settings, sum(site.trains for site in info.sites.values())
    shared = settings.privacy.secure_sum and sites >= LEAST_ROSTER  # A site's own report knows of no others.

    def guarantee(covers: str, models: int, cost: float, delta: float) -> _Guarantee:
        against_one = epsilon_of(cost_against_one(cost, sites), delta) if shared else None
        return _Guarantee(covers, models, epsilon_of(cost, delta), delta, against_one)

    private = {name: variant.privacy for name, variant in variants_of(settings).items() if variant.privacy.epsilon}
    if not private:
        return []
    costs = {name: cost_of(privacy.epsilon, privacy.delta) for name, privacy in private.items()}
    each, delta = len(settings.seeds) * len(settings.split.chosen_folds), min(one.delta for one in private.values())
    names = {
        name: f"one exact model of the variant {name}" if settings.variants else "one exact model" for name in costs
    }
    return [
        *(guarantee(names[name], 1, cost, private[name].delta) for name, cost in costs.items()),
        guarantee("the study", each * len(costs), each * sum(costs.values()), delta),
    ]


def rounded_up(epsilon: float) -> str:
    """Return `epsilon` rounded up to two decimals, so that no text claims more than was accounted."""
    return f"{math.ceil(epsilon * 100 - 1e-6) / 100:g}"


def withholds_training_cases(info: RunInfo) -> bool:
    """Return whether the sites of the run that `info` describes leave their training cases uncounted."""
    return not info.simulated and sets_epsilon(info.settings)


def privacy_cautions(info: RunInfo) -> Iterator[str]:
    """Yield a warning if the run that `info` describes only simulates its protection."""
    if info.simulated and (info.settings.privacy.secure_sum or sets_epsilon(info.settings)):
        yield (
            "This simulation protects nothing. It runs the privacy protocol, but one machine holds every site's data "
            "and keys, and this folder describes every case."
        )


def privacy_notes(info: RunInfo) -> Iterator[str]:
    """Yield a note if privacy keeps the sites' own models at home in the run that `info` describes."""
    variants = variants_of(info.settings).values()
    arms = {arm for variant in variants for arm in variant.arms} - {CENTRALIZED}
    protected = info.settings.privacy.secure_sum or all(variant.privacy.epsilon for variant in variants)
    if protected and any(arm in ARMS and ARMS[arm].personalised for arm in arms):
        yield "For privacy, a site's own model stays at that site, and is scored only there."


def privacy_methods(info: RunInfo) -> Iterator[str]:
    """Yield a sentence for the methods if the run that `info` describes has secure sums."""
    if info.settings.privacy.secure_sum:
        yield (
            "The sites' updates were added by secure aggregation with pairwise masks (Bonawitz et al., 2017), so that "
            "the server learned only their sum."
        )


def private_fit(privacy: PrivacySettings) -> str:
    """Return the description of the arm `exact` under these `privacy` settings."""
    shared = "shared between the sites that had approved the roster, and added in full by the others"
    who = shared if privacy.secure_sum else "added in full by each site"
    return (
        f"The exact arm was fitted under differential privacy for a training patient (epsilon {privacy.epsilon:g}, "
        f"delta {privacy.delta:g}, accounted with dp-accounting), so it is not the head that pooling would give. Three "
        f"noisy sums found the features' centre and scale, and {privacy.steps} steps of full-batch gradient descent "
        f"followed, with no penalty. Each patient's part in each sum was clipped, and Gaussian noise was {who}."
    )


def privacy_limits(info: RunInfo) -> Iterator[str]:
    """Yield what is protected in the run that `info` describes, and what is not."""
    secure, private = info.settings.privacy.secure_sum, sets_epsilon(info.settings)
    if private:
        yield from _limits_of_epsilon(info)
    if secure:
        yield (
            "Secure sums hide which site an update came from. By themselves they do not limit what the sum or the "
            "model reveals about a patient, nor hide the counts, curves and results that each site sends. The server "
            "could not compare the sites' updates, so monitoring saw less."
        )
    if secure or private:
        yield "The privacy code has had no outside audit."
    yield from privacy_cautions(info)


def _limits_of_epsilon(info: RunInfo) -> Iterator[str]:
    yield f"Differential privacy protects a training patient, with all their images. {_epsilons(guarantees(info))}"
    yield (
        "Outside that guarantee are the validation and test patients and all figures on them, each model's threshold "
        "and calibration, a site's own model and its results, any other arm or variant, and other studies of the same "
        "patients."
    )
    split = info.settings.split
    if (folds := len(split.chosen_folds)) > 1:
        who = "every patient was" if folds == split.folds else "patients who trained in one fold were"
        yield f"With {folds} folds, {who} also scored as a test case, and those results are exact."


def _epsilons(found: list[_Guarantee]) -> str:
    def sentence(one: _Guarantee) -> str:
        covers = f"all {one.models} such models of {one.covers} together" if one.models > 1 else one.covers
        against = one.epsilon_against_one_site
        colluding = f", or {rounded_up(against)} if one site colludes with the server" if against else ""
        return f"For {covers}, epsilon is {rounded_up(one.epsilon)} at delta {one.delta:g}{colluding}."

    return " ".join(map(sentence, found))
