"""What each model is, which sets the comparisons that answer the study's question."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

LOCAL = "local"
POOLED = "all"  # The `site` of a row that pools the sites.
COMBINED = "combined"  # After a bounded study, the mean of a site's own head and the shared one.
DEFAULT, _WITHOUT = "default", "without:"
FEDERATED_KINDS = ("federated", "personalised")


def home_of(model: str) -> str | None:
    """Return the site that trained a local `model`, or None for any other."""
    return model.removeprefix(f"{LOCAL}:") if model.startswith(f"{LOCAL}:") else None


def natural_key(text: str) -> tuple[list[tuple[int, str]], str]:
    """Return a key for `text` that sorts site-2 before site-10."""
    parts = re.split(r"([0-9]+)", text.casefold())
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if place % 2 else (0, part) for place, part in enumerate(parts)
    ], text


def variant_without(variant: str, site: str) -> str:
    """Return the name of a `variant` when it is trained again with a `site` left out."""
    return f"{_WITHOUT}{site}" if variant == DEFAULT else f"{variant}/{_WITHOUT}{site}"


def split_variant(variant: str) -> tuple[str, str | None]:
    """Return the two parts that `variant_without` made a `variant` of, where no record of the study has them."""
    if variant.startswith(_WITHOUT):
        return DEFAULT, variant.removeprefix(_WITHOUT)
    name, found, site = variant.partition(f"/{_WITHOUT}")
    return name, site if found else None


def training_order(variant: str, fold: int, seed: int) -> tuple[Any, ...]:
    """Return a key that sorts by `variant`, `fold` and `seed`: the default first, and a site left out last."""
    return _WITHOUT in variant, variant != DEFAULT, natural_key(variant), fold, seed


@dataclass(frozen=True)
class Roles:
    """The models of one training, by role. An arm is a shared model, or all the local ones together.

    Attributes:
        centralized: The model of the pooled data.
        federated: The primary one first.
        personalised: Those of them that give each site its own model.
        other: Models with no known role.
        local: Each site's own model.
        most_featured: How many shared models a crowded figure shows.
    """

    centralized: str | None = None
    federated: tuple[str, ...] = ()
    personalised: frozenset[str] = frozenset()
    other: tuple[str, ...] = ()
    local: Mapping[str, str] = field(default_factory=dict)
    most_featured: int = 2

    @classmethod
    def of(cls, models: Iterable[str], kinds: Mapping[str, str]) -> Roles:
        """Give `models` their roles: as `kinds` says, in its order of priority, or else by their names."""
        names = sorted(models, key=lambda model: (model != "fedavg", natural_key(model)))
        local = {site: model for model in names if (site := home_of(model)) is not None}
        kind_of = {model: kind for model, kind in kinds.items() if model in names}
        kind_of |= {model: _kind_from_name(model) for model in names if model not in kind_of}
        centralized = next((model for model, kind in kind_of.items() if kind == "centralized"), None)
        federated = tuple(model for model, kind in kind_of.items() if kind in FEDERATED_KINDS)
        personalised = frozenset(model for model in federated if kind_of[model] == "personalised")
        other = tuple(model for model in names if model not in (centralized, *federated, *local.values()))
        return cls(centralized, federated, personalised, other, local)

    @property
    def primary(self) -> str | None:
        """The federated model that the study's question is about."""
        return self.federated[0] if self.federated else None

    @property
    def leader(self) -> str:
        """The arm that the report is about: the primary one, or else the first."""
        return self.primary or next(iter(self.shared), LOCAL)

    @property
    def shared(self) -> list[str]:
        """Every model that is not a local one."""
        return [*filter(None, [self.centralized]), *self.federated, *self.other]

    @property
    def models(self) -> list[str]:
        """Every model, the local ones last."""
        return [*self.shared, *self.local.values()]

    @property
    def arms(self) -> list[str]:
        """Every arm, the local one last."""
        return [*self.shared, *([LOCAL] if self.local else [])]

    @property
    def featured(self) -> list[str]:
        """The few arms that crowded figures keep to."""
        return [arm for arm in self.arms if arm in self.shared[: self.most_featured] or arm == LOCAL]

    def kind_of(self, arm: str) -> str:
        """Return an `arm`'s kind: centralized, federated, personalised, local or other."""
        if arm in self.federated:
            return "personalised" if arm in self.personalised else "federated"
        return LOCAL if arm == LOCAL else "centralized" if arm == self.centralized else "other"

    def model_at(self, arm: str, site: str) -> str:
        """Return the model that stands for an `arm` at a `site`: for the local arm, the site's own."""
        return f"{LOCAL}:{site}" if arm == LOCAL else arm


def _kind_from_name(model: str) -> str:
    name = model.casefold()
    return (
        "centralized" if name in ("centralized", "centralised") else "federated" if name.startswith("fed") else "other"
    )
