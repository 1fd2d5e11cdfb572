"""How a study may grow: by arms, seeds, folds and variants, none of which changes a model that it already has."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from fedmolar.settings.loading import DEFAULT_VARIANT, differing_keys, flattened, sets_epsilon, variants_of
from fedmolar.settings.schema import Settings

# These change how a run is carried out, and none of its results.
_FREE = (
    "run.processes",
    "run.resident_mb",
    "run.cache",
    "federation.timeout",
    "federation.quorum",
    "analysis.pictures",
    # These say how the data are read. The data's hash tells whether that has changed them.
    "data.columns",
    "data.one_image_per_patient",
    "data.ids_by_site",
    "view.name",
    "view.size",
    "view.centre",
)
_LISTS = ("arms", "seeds", "split.fold")

Item = TypeVar("Item")


def conflicts(before: Settings, now: Settings, view: str | None = None) -> list[str]:
    """Return, in words, each change from `before` to `now` that is more than an addition, for data of this `view`."""
    old, new = variants_of(before, view), variants_of(now, view)
    found = [f"the seed {seed} is gone" for seed in _only_in(before.seeds, now.seeds)]
    found += [f"fold {fold} is gone" for fold in _only_in(before.split.chosen_folds, now.split.chosen_folds)]
    if sets_epsilon(now) and not sets_epsilon(before):
        found.append("privacy.epsilon would change how patients are split")
    for name, variant in old.items():
        if name not in new:
            keep = f" (list it as `{name}: {{}}`)" if name == DEFAULT_VARIANT else ""
            found.append(f"the variant {name} is gone{keep}")
            continue
        was, is_now = dict(flattened(variant)), dict(flattened(new[name]))
        found += [f"the arm {arm} is gone" for arm in _only_in(variant.arms, new[name].arms)]
        changed = [key for key in differing_keys(variant, new[name]) if key not in (*_FREE, *_LISTS)]
        found += [f"{key} was {was[key]} and is now {is_now[key]}" for key in changed]
    return list(dict.fromkeys(found))


def additions(before: Settings, now: Settings) -> list[str]:
    """Return, in words, what `now` has that `before` had not."""
    old, new = variants_of(before), variants_of(now)
    found = []
    for name, variant in new.items():
        if name not in old:
            found.append(f"the variant {name}")
            continue
        where = f" in the variant {name}" if len(new) > 1 else ""
        found += [f"the arm {arm}{where}" for arm in _only_in(variant.arms, old[name].arms)]
    found += [f"the seed {seed}" for seed in _only_in(now.seeds, before.seeds)]
    return found + [f"fold {fold}" for fold in _only_in(now.split.chosen_folds, before.split.chosen_folds)]


def _only_in(first: Iterable[Item], second: Iterable[Item]) -> list[Item]:
    return [item for item in first if item not in set(second)]
