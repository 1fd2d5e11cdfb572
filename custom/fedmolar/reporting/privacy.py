"""What a run says of its own protection: what was protected, and what is outside the guarantee."""

from __future__ import annotations

import math
from typing import NamedTuple

from fedmolar.privacy.accounting import cost_against_one, cost_of, epsilon_of
from fedmolar.protocol.protection import LEAST_ROSTER
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import sets_epsilon, variants_of
from fedmolar.settings.schema import PrivacySettings
from fedmolar.strategies import ARMS, CENTRALIZED
from fedmolar_analysis.render.wording import applicable, sentences


class _Guarantee(NamedTuple):
    """Of one model of a variant, or of the whole study."""

    covers: str
    models: int
    epsilon: float
    delta: float
    epsilon_against_one_site: float | None  # Where sites share the noise.

    @property
    def sentence(self) -> str:
        """The guarantee in words."""
        covers = f"all {self.models} such models of {self.covers} together" if self.models > 1 else self.covers
        against = self.epsilon_against_one_site
        colluding = f", or {rounded_up(against)} if one site colludes with the server" if against else ""
        return f"For {covers}, epsilon is {rounded_up(self.epsilon)} at delta {self.delta:g}{colluding}."


def guarantees(info: RunInfo) -> list[_Guarantee]:
    """Return one for each variant in `info` with an epsilon, and last the study's, at the least of their deltas."""
    settings, sites = info.settings, sum(site.trains for site in info.sites.values())
    shared = settings.privacy.secure_sum and sites >= LEAST_ROSTER  # A site's own report knows of no others.

    def guarantee(covers: str, models: int, cost: float, delta: float) -> _Guarantee:
        against_one = epsilon_of(cost_against_one(cost, sites), delta) if shared else None
        return _Guarantee(covers, models, epsilon_of(cost, delta), delta, against_one)

    if settings.privacy.bounded:
        return [_Guarantee("all that the sites sent", 1, settings.privacy.epsilon or 0, settings.privacy.delta, None)]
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


def promise(privacy: PrivacySettings, who: str = "you answer") -> str:
    """Return the one sentence that is true of a bounded study with these `privacy` settings, as told to `who`."""
    return (
        "If the listed hospitals are real and at most one helps the coordinator, all that this study sends, apart from "
        f"whether and when {who}, is differentially private for each patient id, at epsilon {privacy.epsilon:g} and "
        f"delta {format(privacy.delta, 'g').replace('e-0', 'e-')}."
    )


def rounded_up(epsilon: float) -> str:
    """Return `epsilon` rounded up to two decimals, so that no text claims more than was accounted."""
    return f"{math.ceil(epsilon * 100 - 1e-6) / 100:g}"


def privacy_cautions(info: RunInfo) -> list[str]:
    """Return a warning if the run that `info` describes only simulates its protection."""
    return applicable(
        info.simulated
        and (info.settings.privacy.secure_sum or sets_epsilon(info.settings))
        and "This simulation protects nothing. It runs the privacy protocol, but one machine holds every site's data "
        "and keys, and this folder describes every case."
    )


def privacy_notes(info: RunInfo) -> list[str]:
    """Return a note if privacy keeps the sites' own models at home in the run that `info` describes."""
    variants = variants_of(info.settings).values()
    arms = {arm for variant in variants for arm in variant.arms} - {CENTRALIZED}
    protected = info.settings.privacy.secure_sum or all(variant.privacy.epsilon for variant in variants)
    return applicable(
        protected
        and not info.settings.privacy.bounded
        and any(arm in ARMS and ARMS[arm].personalised for arm in arms)
        and "For privacy, a site's own model stays at that site, and is scored only there."
    )


def privacy_methods(info: RunInfo) -> str:
    """Return the methods' sentences on the protections of the run that `info` describes."""
    privacy, sites = info.settings.privacy, sum(site.trains for site in info.sites.values())
    too_few_to_mask = privacy.bounded and sites < LEAST_ROSTER
    return sentences(
        privacy.bounded
        and info.released
        and "Held-out patients gave only one noisy histogram of their scores. Every interval includes its noise.",
        privacy.secure_sum
        and not too_few_to_mask
        and "Secure aggregation (Bonawitz et al., 2017) let the server learn only the sum of the sites' updates.",
    )


def private_fit(privacy: PrivacySettings) -> str:
    """Return the description of the arm `exact` under these `privacy` settings."""
    shared = "shared between the sites that had approved a roster of three or more, and else added in full by each"
    return (
        f"The shared head was fitted under differential privacy (epsilon {privacy.epsilon:g}, delta {privacy.delta:g}) "
        f"from three sums for the features' centre and scale, and {privacy.steps} full-batch gradient steps. "
        + "A histogram of the training patients' scores then set its threshold. "
        * privacy.bounded
        + "Each patient's part in each sum was clipped, and Gaussian noise was "
        f"{shared if privacy.secure_sum else 'added in full by each site'}."
    )


def privacy_limits(info: RunInfo) -> list[str]:
    """Return what is protected in the run that `info` describes, and what is not."""
    privacy, split, private = info.settings.privacy, info.settings.split, sets_epsilon(info.settings)
    of_training, folds = private and not privacy.bounded, len(split.chosen_folds)
    tested = "every patient was" if folds == split.folds else "patients who trained in one fold were"
    return applicable(
        privacy.bounded
        and f"{promise(privacy, 'a site answers')} That leaves out a patient with two ids or at two "
        "sites, other studies of the same patients, and each hospital's own models and report.",
        of_training
        and "Differential privacy protects a training patient, with all their images. "
        + " ".join(one.sentence for one in guarantees(info)),
        of_training
        and "Outside that guarantee are the validation and test patients and all figures on them, each model's "
        "threshold and calibration, a site's own model and its results, any other arm or variant, and other studies of "
        "the same patients.",
        of_training
        and folds > 1
        and f"With {folds} folds, {tested} also scored as a test case, and those results are exact.",
        privacy.secure_sum
        and not privacy.bounded
        and "Secure sums hide which site an update came from. By themselves they do not limit what the sum or the "
        "model reveals about a patient, nor hide the counts, curves and results that each site sends. The server "
        "could not compare the sites' updates, so monitoring saw less.",
        (privacy.secure_sum or private) and "The privacy code has had no outside audit.",
        *privacy_cautions(info),
    )
