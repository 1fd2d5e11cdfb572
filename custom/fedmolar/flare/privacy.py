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
from fedmolar.settings.schema import PrivacySettings

_FILTERS: dict[str, type[DXOFilter]] = {"percentile": PercentilePrivacy, "svt": SVTPrivacy}


def filtered(
    update: Arrays, steps: int, settings: PrivacySettings, fl_ctx: FLContext, frozen: Collection[str] = ()
) -> Arrays:
    """Frozen entries go as zeros. In the filter they would gain noise, or use up the share that it holds back."""
    if settings.filter == "none" or not update:
        return update
    moving = {name: array for name, array in update.items() if name not in frozen}
    dxo = DXO(DataKind.WEIGHT_DIFF, data=moving, meta={MetaKey.NUM_STEPS_CURRENT_ROUND: steps})
    result = _FILTERS[settings.filter](**settings.args).process_dxo(dxo, Shareable(), fl_ctx)
    if result is None:  # NVFlare's way of passing an update on untouched.
        raise ValueError("with these values the filter would change nothing")
    return {
        name: like(old, result.data[name]) if name in moving else np.zeros_like(old) for name, old in update.items()
    }


def check_filter(settings: PrivacySettings) -> None:
    try:
        filtered({"probe": np.linspace(-1, 1, 10)}, 1, settings, FLContext())
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Bad privacy.args for the {settings.filter} filter: {error}.") from error
