"""What a run says of its own protection: what was protected, and what is outside the guarantee."""

from __future__ import annotations

from collections.abc import Iterator

from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import variants_of
from fedmolar.strategies import ARMS, CENTRALIZED


def privacy_cautions(info: RunInfo) -> Iterator[str]:
    if info.simulated and info.settings.privacy.secure_sum:
        yield (
            "This simulation protects nothing. It runs the privacy protocol, but one machine holds every site's data "
            "and keys, and this folder describes every case."
        )


def privacy_notes(info: RunInfo) -> Iterator[str]:
    arms = {arm for variant in variants_of(info.settings).values() for arm in variant.arms} - {CENTRALIZED}
    if info.settings.privacy.secure_sum and any(arm in ARMS and ARMS[arm].personalised for arm in arms):
        yield "For privacy, a site's own model stays at that site, and is scored only there."


def privacy_methods(info: RunInfo) -> Iterator[str]:
    if info.settings.privacy.secure_sum:
        yield (
            "The sites' updates were added by secure aggregation with pairwise masks (Bonawitz et al., 2017), so that "
            "the server learned only their sum."
        )


def privacy_limits(info: RunInfo) -> Iterator[str]:
    if info.settings.privacy.secure_sum:
        yield (
            "Secure sums hide which site an update came from. They do not limit what the sum or the model reveals "
            "about a patient, nor hide the counts, curves and results that each site sends. The server could not "
            "compare the sites' updates, so monitoring saw less. The code has had no outside audit."
        )
    yield from privacy_cautions(info)
