"""NVFlare's own privacy filters, chosen by the settings. They run at the site, before the update is logged and sent."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from nvflare.apis.dxo import DXO, DataKind, MetaKey
from nvflare.apis.dxo_filter import DXOFilter
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.app_common.filters.percentile_privacy import PercentilePrivacy
from nvflare.app_common.filters.svt_privacy import SVTPrivacy

from fedmolar.errors import InputError
from fedmolar.models.arithmetic import like
from fedmolar.models.tensor_files import Arrays
from fedmolar.protocol.messages import EXTRAS
from fedmolar.settings.schema import PrivacySettings

_FILTERS: dict[str, type[DXOFilter]] = {"percentile": PercentilePrivacy, "svt": SVTPrivacy}


def filtered(update: Arrays, steps: int, settings: PrivacySettings, frozen: Collection[str] = ()) -> Arrays:
    """Return an `update` of so many `steps` as the filter in `settings` lets it through.

    The weights and a strategy's extras are filtered apart, since the larger would otherwise set the cut-off for both.
    The `frozen` entries go as zeros: in the filter they would gain noise, or use up the share that it holds back.
    """
    if settings.filter == "none":
        return update
    moving = {name: array for name, array in update.items() if name not in frozen}
    extras = {name: array for name, array in moving.items() if name.startswith(f"{EXTRAS}/")}
    weights = {name: array for name, array in moving.items() if name not in extras}
    passed: Arrays = {}
    for part in (weights, extras):
        if part:
            passed |= _apply(part, steps, settings)
    return {name: like(old, passed[name]) if name in passed else np.zeros_like(old) for name, old in update.items()}


def _apply(arrays: Arrays, steps: int, settings: PrivacySettings) -> Arrays:
    dxo = DXO(DataKind.WEIGHT_DIFF, data=arrays, meta={MetaKey.NUM_STEPS_CURRENT_ROUND: steps})
    result = _FILTERS[settings.filter](**settings.args).process_dxo(dxo, Shareable(), FLContext())
    if result is None:  # NVFlare's way of passing an update on untouched.
        raise ValueError("with these values the filter would change nothing")
    return result.data


def check_filter(settings: PrivacySettings) -> None:
    """Raise InputError if the filter in `settings` cannot work with its arguments."""
    try:
        filtered({"probe": np.linspace(-1, 1, 10)}, 1, settings)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Bad privacy.args for the {settings.filter} filter: {error}.") from error
