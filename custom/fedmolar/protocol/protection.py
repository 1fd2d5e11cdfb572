"""What secure sums and differential privacy cannot protect. The server refuses it, and so does each site."""

from __future__ import annotations

from collections.abc import Sequence

from fedmolar.errors import InputError
from fedmolar.protocol.learners import HEAD, learner_of
from fedmolar.settings.schema import Settings
from fedmolar.strategies import CENTRALIZED, EXACT, LOCAL, model_name, strategy_class

LEAST_ROSTER = 3  # Of two sites, each could subtract its own update from the sum and have the other's.


def check_secure_sums(settings: Settings, roster: Sequence[str]) -> None:
    """Raise InputError unless sums over the sites of `roster` can hide each site, under one variant's `settings`."""
    if len(roster) < LEAST_ROSTER:
        raise InputError(
            f"privacy.secure_sum needs at least {LEAST_ROSTER} training sites, and this study has {len(roster)}."
        )
    changing_sites = {
        "federation.quorum": settings.federation.quorum is not None,
        "federation.fraction": settings.federation.fraction < 1,
        "split.leave_site_out": settings.split.leave_site_out,
    }
    for key, is_set in changing_sites.items():
        if is_set:
            raise InputError(
                f"privacy.secure_sum cannot go with {key}: the difference between two sums over different sites would "
                "show a single site's update."
            )
    for arm in settings.arms:
        if not strategy_class(arm).works_on_sum():
            raise InputError(
                f"{model_name(arm)} needs each site's own update, which privacy.secure_sum hides. Take it out of arms. "
                "A strategy of your own whose `aggregate` needs only the weighted mean can set `needs_only_sum`."
            )


def check_epsilon(settings: Settings) -> None:
    """Raise InputError unless the epsilon in one variant's `settings` covers all that the variant trains."""
    if set(settings.arms) - {LOCAL, CENTRALIZED} != {EXACT}:
        raise InputError(
            "privacy.epsilon is for the arm exact, beside which there may be local and centralized, but the arms are "
            f"{', '.join(settings.arms)}. Use --config exact."
        )
    if learner_of(settings.model) != HEAD:
        raise InputError("privacy.epsilon needs a frozen encoder. Use --config exact, or set model.layer.")
    if settings.analysis.threshold_data != "validation":
        raise InputError("privacy.epsilon needs analysis.threshold_data=validation: no training case may be scored.")
    if settings.federation.quorum is not None:
        raise InputError("privacy.epsilon cannot go with federation.quorum: a fit that starts again would cost twice.")
    if settings.split.leave_site_out:
        raise InputError("privacy.epsilon cannot go with split.leave_site_out, which scores every training case.")


def check_bounded(settings: Settings, finished_models: int) -> None:
    """Raise InputError unless a study of these `settings` and so many `finished_models` spends its epsilon once."""
    obstacles = {
        "needs privacy.epsilon": settings.privacy.epsilon is None,
        "has one model, so it cannot go with variants": bool(settings.variants),
        "has one model, so it takes one seed": len(settings.seeds) > 1,
        "validates one model at a time": finished_models > 1,
        "takes only analysis.threshold_rule=youden. For triage, give `predict` --sensitivity": (
            settings.analysis.threshold_rule != "youden"
        ),
        "has one split, which split.seed chooses. Leave split.fold at 0": settings.split.chosen_folds != (0,),
    }
    if found := [words for words, is_there in obstacles.items() if is_there]:
        raise InputError(f"A bounded study (privacy.bounded) {found[0]}.")
