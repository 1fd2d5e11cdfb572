"""What each model is, which sets the comparisons that answer the study's question."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

LOCAL = "local"
POOLED = "all"  # The `site` of a row that pools the sites.
DEFAULT, _WITHOUT = "default", "without:"
FEDERATED_KINDS = ("federated", "personalised")


def home_of(model: str) -> str | None:
    """The site that trained a local model."""
    return model.removeprefix(f"{LOCAL}:") if model.startswith(f"{LOCAL}:") else None


def natural_key(text: str) -> tuple[list[tuple[int, str]], str]:
    """Sorts site-2 before site-10."""
    parts = re.split(r"([0-9]+)", text.casefold())
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if place % 2 else (0, part) for place, part in enumerate(parts)
    ], text


def variant_without(variant: str, site: str) -> str:
    """The name of a variant when it is trained again with a site left out."""
    return f"{_WITHOUT}{site}" if variant == DEFAULT else f"{variant}/{_WITHOUT}{site}"


def split_variant(variant: str) -> tuple[str, str | None]:
    """The reverse of `variant_without`, for predictions that come with no record of their study."""
    if variant.startswith(_WITHOUT):
        return DEFAULT, variant.removeprefix(_WITHOUT)
    name, found, site = variant.partition(f"/{_WITHOUT}")
    return name, site if found else None


def training_order(variant: str, fold: int, seed: int) -> tuple[Any, ...]:
    """Sorts the default variant first, and variants that leave a site out last."""
    return _WITHOUT in variant, variant != DEFAULT, natural_key(variant), fold, seed


@dataclass(frozen=True)
class Roles:
    """`federated` starts with the primary arm. `local` maps a site to its model. `other` models have no known role."""

    centralized: str | None
    federated: tuple[str, ...]
    personalised: frozenset[str]
    other: tuple[str, ...]
    local: Mapping[str, str]

    @classmethod
    def of(cls, models: Iterable[str], kinds: Mapping[str, str]) -> Roles:
        """`kinds` gives models their kind, in order of priority. Any other model's kind follows from its name."""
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
        return self.federated[0] if self.federated else None

    @property
    def shared(self) -> list[str]:
        """Every model that is not a local one."""
        return [*filter(None, [self.centralized]), *self.federated, *self.other]

    @property
    def models(self) -> list[str]:
        return [*self.shared, *self.local.values()]

    @property
    def arms(self) -> list[str]:
        return [*self.shared, *([LOCAL] if self.local else [])]

    @property
    def featured(self) -> list[str]:
        """The few arms that crowded figures keep to."""
        return [arm for arm in self.arms if arm in self.shared[:2] or arm == LOCAL]

    def kind_of(self, arm: str) -> str:
        if arm in self.federated:
            return "personalised" if arm in self.personalised else "federated"
        return LOCAL if arm == LOCAL else "centralized" if arm == self.centralized else "other"

    def model_at(self, arm: str, site: str) -> str:
        """The model that stands for an arm at a site: for the local arm, the site's own."""
        return f"{LOCAL}:{site}" if arm == LOCAL else arm


def _kind_from_name(model: str) -> str:
    name = model.casefold()
    return (
        "centralized" if name in ("centralized", "centralised") else "federated" if name.startswith("fed") else "other"
    )
