"""A run folder, read for its report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fedmolar.data.tables.roles import column_key
from fedmolar.errors import InputError
from fedmolar.protocol.plan import StudyPlan
from fedmolar.reporting.cautions import cautions_of
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.settings.loading import variants_of
from fedmolar.settings.schema import Settings
from fedmolar.strategies import ARMS, CENTRALIZED, LOCAL, model_name
from fedmolar_analysis.evidence.noisy import read_released
from fedmolar_analysis.evidence.predictions import read_run
from fedmolar_analysis.evidence.protocol import OperatingPoint, TrainingEvidence
from fedmolar_analysis.evidence.summaries import SentBySite, parse_shared, read_summaries
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.roles import DEFAULT, Roles, variant_without


@dataclass(frozen=True, eq=False)
class RunData:
    """What a finished run's or validation's folder holds. A table that it lacks is None."""

    folder: RunFolder
    info: RunInfo
    predictions: pd.DataFrame | None
    split: pd.DataFrame | None
    shared: dict[str, SentBySite] | None
    history: pd.DataFrame | None
    updates: pd.DataFrame | None
    similarity: pd.DataFrame | None
    models: pd.DataFrame | None
    declared: Settings  # As the study began, before it grew or was asked new questions.

    @classmethod
    def read(
        cls, folder: RunFolder, questions: AnalysisOptions | None = None, later_columns: pd.DataFrame | None = None
    ) -> RunData:
        """Read a `folder`, or raise InputError if it has no results.

        `questions` stand in for the run's own analysis settings. `later_columns` join its split, by `case`.
        """
        info, predictions, shared = folder.read_info(), folder.read_table("predictions.csv"), folder.read_shared()
        if not info.settings.split.holds_out:
            raise InputError(f"The run in {folder.path} held no case out, so it has no results.")
        if predictions is None and shared is None and not info.released:
            raise InputError(
                f"{folder.path} has no predictions.csv to report on; its status is {info.status}. "
                "Finish the run with --resume."
            )
        history, updates, similarity, models = (
            folder.read_table(f"training/{name}.csv") for name in ("history", "updates", "similarity", "models")
        )
        sent = parse_shared(shared) if predictions is None and shared is not None else None
        declared = info.stages[0].settings if info.stages else info.settings
        info.settings = info.settings.model_copy(update={"analysis": questions or info.settings.analysis})
        split = folder.read_table("split.csv")
        if split is not None and later_columns is not None:
            split = split.merge(later_columns, "left", "case", suffixes=("", " later"))
        if predictions is not None and info.models:
            added = ["image", *info.task.columns("probability"), "decision"]
            predictions = predictions.drop(columns=added, errors="ignore").assign(variant=DEFAULT, fold=0, seed=0)
        return cls(folder, info, predictions, split, sent, history, updates, similarity, models, declared)

    @cached_property
    def variants(self) -> dict[str, Settings]:
        """Each variant's settings, by its name."""
        return variants_of(self.info.settings, self.info.view)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each model's kind, in the order in which arms were declared, which makes the first federated one primary."""
        if self.info.models:
            return {}
        stages = [*(stage.settings for stage in self.info.stages), self.info.settings]
        arms = [arm for stage in stages for settings in (*variants_of(stage).values(), stage) for arm in settings.arms]
        kinds = {model_name(arm): _kind(arm) for arm in arms if arm != LOCAL}
        return kinds | (
            {} if self.models is None else dict(zip(self.models["model"], self.models["kind"], strict=True))
        )

    def read_trainings(self) -> Sequence[TrainingEvidence]:
        """Return the evidence of each variant, fold and seed."""
        options = self.info.settings.analysis
        options = options.model_copy(update={"subgroups": tuple(map(column_key, options.subgroups))})
        if self.info.released:
            return read_released(self.info.released, self.info.task, self.info.settings.seeds[0], options)
        if self.predictions is None:
            return read_summaries(self.shared or {}, options, self.kinds, self.info.task)
        predictions = self.predictions_with([*options.subgroups, "subclass"])
        keep = [name for name in predictions if name not in self.predictions]
        try:
            return read_run(predictions.set_axis(predictions.index + 2), self.info.task, options, self.kinds, keep)
        except InputError as error:
            raise InputError(f"{self.folder.path / 'predictions.csv'}: {error}") from error

    @cached_property
    def findings(self) -> Findings:
        """The results. A validation's models keep the thresholds and calibration that they came with."""
        trainings = list(self.read_trainings())
        if models := self.info.models:
            points = {
                each.name: OperatingPoint(each.threshold, each.info.slope, each.info.intercept) for each in models
            }
            return Findings([trainings[0].with_operating_points(points)], task=self.info.task)
        # Of variants that rank alike, the first in the settings leads.
        places = {name: place for place, name in enumerate(self.variants)}
        trainings.sort(key=lambda training: places.get(training.variant, len(places)))
        origins: dict[str, tuple[str, str | None]] = {name: (name, None) for name in self.variants}
        if self.info.settings.split.leave_site_out:
            origins |= {variant_without(name, site): (name, site) for name in self.variants for site in self.info.sites}
        return Findings(
            trainings,
            task=self.info.task,
            costs=self.models,
            filters={
                name: f"epsilon {own.privacy.epsilon:g}" if own.privacy.epsilon else own.privacy.filter
                for name, own in self.variants.items()
            },
            origins=origins,
            leaders=self._declared_leaders,
        )

    @property
    def _declared_leaders(self) -> set[tuple[str, str]]:
        """The variants and arms among which the study, as declared, would have found the one to lead its answer."""
        plan = StudyPlan(settings=self.declared, sites=tuple(self.info.sites) or ("any",))
        leaders = [
            (name, model_name(arm))
            for name, settings in variants_of(self.declared).items()
            for arm in settings.arms
            if arm not in (LOCAL, CENTRALIZED)
        ]
        return set(leaders if plan.has_replicates else leaders[:1])

    def predictions_with(self, columns: Sequence[str]) -> pd.DataFrame:
        """Return the predictions, with those of the manifest's `columns` that the run has."""
        assert self.predictions is not None
        if self.split is None:
            return self.predictions
        split = self.split.rename(columns=column_key)  # It spells the user's columns as the manifest did.
        split = split.loc[:, ~split.columns.duplicated()]
        keep = [name for name in dict.fromkeys(columns) if name in split and name not in self.predictions]
        on = [name for name in ("case", "site", "fold") if name in split]
        return (
            self.predictions.merge(split[on + keep], "left", on).fillna(dict.fromkeys(keep, ""))
            if keep
            else self.predictions
        )

    @property
    def shown(self) -> dict[str, Any]:
        """The variant, fold and seed whose split, training curves and heat maps the report shows."""
        if self.findings.example.splits or self.findings.best:
            return self.findings.example.key
        settings = self.info.settings
        return {"variant": next(iter(self.variants)), "fold": settings.split.chosen_folds[0], "seed": settings.seeds[0]}

    @property
    def cautions(self) -> list[str]:
        """Doubts about the results themselves, which a reader must see before them."""
        return cautions_of(self.info, self.history)

    @property
    def test_only(self) -> set[str]:
        """The sites that never train, by the study's settings or by their own policy."""
        sites = {site for site, own in self.info.sites.items() if not own.trains}
        return sites | set(self.info.settings.federation.test_only)

    @property
    def settings(self) -> Settings:
        """The shown variant's."""
        return self.variants.get(self.shown["variant"], self.info.settings)

    def of_shown(self, table: pd.DataFrame | None) -> pd.DataFrame:
        """Return the rows of a `table` that belong to the shown variant, fold and seed."""
        table = pd.DataFrame({"model": []}) if table is None else table
        for column, value in self.shown.items():
            table = table[table[column] == value] if column in table else table
        return table

    @property
    def roles(self) -> Roles:
        """Of the models that were shown or, where sites withheld their results, trained."""
        kinds = {arm: self.findings.shown.roles.kind_of(arm) for arm in self.findings.shown.roles.shared}
        models = {*self.findings.shown.roles.models, *self.of_shown(self.history)["model"]}
        return Roles.of(models, kinds | {model: kind for model, kind in self.kinds.items() if model not in kinds})

    @cached_property
    def cases(self) -> pd.DataFrame:
        """Every fold's cases, or the counts that the sites sent of them."""
        if self.split is not None:
            return self.split.filter(["case", "site", "split", "label", "patient", "subclass", "fold"])
        counts = [{"site": site, **row} for site, info in self.info.sites.items() for row in info.counts]
        if not counts and self.predictions is not None:
            own = self.predictions[self.predictions["variant"] == self.shown["variant"]]
            return own.drop_duplicates(["fold", "site", "case"]).drop(columns="seed")
        return pd.DataFrame(counts, columns=None if counts else ["site", "fold", "split", "label", "n"])


def _kind(arm: str) -> str:
    if arm == CENTRALIZED:
        return "centralized"
    return "personalised" if arm in ARMS and ARMS[arm].personalised else "federated"
