"""Every result of one table of predictions, computed once and shared by the report's sections."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.operating_points import operating_points
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.replicates import Replicate
from fedmolar_analysis.results.comparisons import COLUMNS, comparison_rows
from fedmolar_analysis.results.hypotheses import Hypotheses, judge
from fedmolar_analysis.results.metrics import Points, metric_rows
from fedmolar_analysis.results.rows import Row, to_frame


@dataclass(frozen=True, eq=False)
class Findings:
    """Tables cover every replicate. Figures and prose are about `shown`, the first."""

    replicates: Sequence[Replicate]
    options: AnalysisOptions
    classes: tuple[str, str] = MOLAR_CLASSES

    @property
    def shown(self) -> Replicate:
        return self.replicates[0]

    @property
    def about_molars(self) -> bool:
        return self.classes == MOLAR_CLASSES

    @cached_property
    def points(self) -> dict[Replicate, Points]:
        return {replicate: operating_points(replicate, self.options) for replicate in self.replicates}

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.table(lambda replicate: metric_rows(replicate, self.points[replicate], self.options))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return self.table(comparison_rows).reindex(columns=list(COLUMNS))

    @cached_property
    def hypotheses(self) -> Hypotheses | None:
        """The primary federated arm's."""
        primary = self.shown.roles.primary
        return judge(self.shown, primary, self.options.margin) if primary else None

    @property
    def featured(self) -> list[str]:
        """The few arms that crowded figures keep to."""
        roles = self.shown.roles
        return [arm for arm in roles.arms if arm in roles.shared[:2] or arm not in roles.shared]

    def table(self, rows_of: Callable[[Replicate], Iterable[Row]]) -> pd.DataFrame:
        return to_frame(row for replicate in self.replicates for row in rows_of(replicate))

    def select(self, table: pd.DataFrame, **values: object) -> pd.DataFrame:
        """The rows of the shown replicate that have these values."""
        for column, value in (self.shown.key | values).items():
            table = table[table[column] == value] if len(table) else table
        return table
