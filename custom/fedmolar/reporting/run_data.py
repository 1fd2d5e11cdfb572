"""A run folder, read for its report."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fedmolar.data.tables.reading import column_key
from fedmolar.errors import InputError
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.settings.loading import variants_of
from fedmolar.settings.schema import Settings
from fedmolar.strategies import ARMS, CENTRALIZED, LOCAL, model_name
from fedmolar_analysis.experiments.study import split_variant
from fedmolar_analysis.predictions import replicate_order, to_replicates
from fedmolar_analysis.replicates import KEY
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.roles import Roles


@dataclass(frozen=True, eq=False)
class RunData:
    folder: RunFolder
    info: RunInfo
    predictions: pd.DataFrame | None
    split: pd.DataFrame | None
    shared: dict[str, Any] | None
    history: pd.DataFrame | None
    updates: pd.DataFrame | None
    similarity: pd.DataFrame | None
    models: pd.DataFrame | None

    @classmethod
    def read(cls, folder: RunFolder) -> RunData:
        info, predictions, shared = folder.read_info(), folder.read_table("predictions.csv"), folder.read_shared()
        if predictions is None and shared is None:
            raise InputError(
                f"{folder.path} has no predictions.csv to report on; its status is {info.status}. "
                "Finish the run with --resume."
            )
        training = (
            folder.read_table(f"training/{name}.csv") for name in ("history", "updates", "similarity", "models")
        )
        return cls(folder, info, predictions, folder.read_table("split.csv"), shared, *training)

    @cached_property
    def variants(self) -> dict[str, Settings]:
        return variants_of(self.info.settings)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """In the order of `arms`, which makes the first federated one primary."""
        arms = [arm for settings in (*self.variants.values(), self.info.settings) for arm in settings.arms]
        kinds = {model_name(arm): _kind(arm) for arm in arms if arm != LOCAL}
        return kinds | (
            {} if self.models is None else dict(zip(self.models["model"], self.models["kind"], strict=True))
        )

    @cached_property
    def findings(self) -> Findings | None:
        """None where the sites shared no per-case predictions."""
        if self.predictions is None:
            return None
        options, predictions, keep = self.info.settings.analysis, self.predictions, []
        options = options.model_copy(update={"subgroups": tuple(map(column_key, options.subgroups))})
        if self.split is not None:
            keep = [name for name in dict.fromkeys(options.subgroups) if name in self.split and name not in predictions]
            on = [name for name in ("case", "site", "fold") if name in self.split]
            predictions = predictions.merge(self.split[on + keep], "left", on) if keep else predictions
        try:
            replicates = to_replicates(predictions.set_axis(predictions.index + 2), self.kinds, keep, own_run=True)
        except InputError as error:
            raise InputError(f"{self.folder.path / 'predictions.csv'}: {error}") from error
        # The first variant in the settings is the one shown in detail.
        places = {name: place for place, name in enumerate(self.variants)}
        replicates.sort(key=lambda replicate: places.get(replicate.variant, len(places)))
        return Findings(replicates, options, self.info.classes)

    @cached_property
    def shown(self) -> dict[str, Any]:
        """The variant, fold and seed that the report shows in detail."""
        if self.findings:
            return self.findings.shown.key
        settings = self.info.settings
        keys = [(next(iter(self.variants)), settings.split.chosen_folds[0], settings.seeds[0])]
        if self.history is not None and len(self.history):
            keys = list(self.history[list(KEY)].drop_duplicates().itertuples(index=False, name=None))
        return dict(zip(KEY, min(keys, key=lambda key: replicate_order(*key)), strict=True))

    @property
    def settings(self) -> Settings:
        """The shown variant's."""
        return self.variants.get(split_variant(self.shown["variant"])[0], self.info.settings)

    def of_shown(self, table: pd.DataFrame | None) -> pd.DataFrame:
        """The rows of a table that belong to the shown variant, fold and seed."""
        table = pd.DataFrame({"model": []}) if table is None else table
        for column, value in self.shown.items():
            table = table[table[column] == value] if column in table else table
        return table

    @property
    def roles(self) -> Roles:
        if self.findings:
            return self.findings.shown.roles
        return Roles.of(self.of_shown(self.history)["model"].unique(), self.kinds)

    @property
    def cases(self) -> pd.DataFrame:
        """The shown fold's cases, or the counts that the sites sent of them."""
        if self.split is not None:
            return self.of_shown(self.split[[name for name in _DESCRIBED if name in self.split]])
        counts = [{"site": site, **row} for site, info in self.info.sites.items() for row in info.counts]
        if not counts and self.findings:
            return self.findings.shown.cases
        return self.of_shown(pd.DataFrame(counts))


_DESCRIBED = ("site", "split", "label", "patient", "subclass", "fold")


def _kind(arm: str) -> str:
    if arm == CENTRALIZED:
        return "centralized"
    return "personalised" if arm in ARMS and ARMS[arm].personalised else "federated"
