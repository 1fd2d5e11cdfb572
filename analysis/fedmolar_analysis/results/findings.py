"""Every result of one study, computed once and shared by the report's sections."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from fedmolar_analysis.evidence.out_of_fold import OutOfFold
from fedmolar_analysis.evidence.protocol import Evidence, TrainingEvidence
from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.results.comparisons import comparison_rows
from fedmolar_analysis.results.hypotheses import Hypotheses, judge
from fedmolar_analysis.results.metrics import metric_rows
from fedmolar_analysis.results.ranking import Entry, counterpart, rank_entries
from fedmolar_analysis.results.rows import Row, to_frame
from fedmolar_analysis.roles import FEDERATED_KINDS, LOCAL, Roles, home_of
from fedmolar_analysis.task import Endpoint, Task


@dataclass(frozen=True)
class Result:
    """One table's rows, for each training and for the evidence that the page shows."""

    rows: Mapping[Evidence, Sequence[Row]]
    subject: Evidence

    @cached_property
    def every(self) -> pd.DataFrame:
        """Each variant, fold and seed apart."""
        return to_frame(
            row for evidence, own in self.rows.items() if isinstance(evidence, TrainingEvidence) for row in own
        )

    @cached_property
    def shown(self) -> pd.DataFrame:
        """The rows of the `subject`."""
        return to_frame(self.rows[self.subject])

    def where(self, keep: Callable[[Row, Evidence], bool] | None = None, **values: object) -> Result:
        """Return the rows that have these `values`, and that `keep` accepts with their evidence."""
        kept = {
            evidence: [row for row in own if values.items() <= row.items() and (keep is None or keep(row, evidence))]
            for evidence, own in self.rows.items()
        }
        return Result(kept, self.subject)


@dataclass(frozen=True, eq=False)
class Findings:
    """The results of a study. Tables cover every training, and figures and prose are about `shown`.

    Attributes:
        trainings: The evidence of each variant, fold and seed.
        costs: A run's training/models.csv.
        filters: The name of each variant's privacy filter.
        origins: A variant's own name and the site left out of it, where the run recorded them. Else its name tells.
        leaders: The variants and arms that may lead the answer, so that one added after the results cannot.
        task: The classes. With more than two, an AUC is the mean over the endpoints.
    """

    trainings: Sequence[TrainingEvidence]
    costs: pd.DataFrame | None = None
    filters: Mapping[str, str] = field(default_factory=dict)
    origins: Mapping[str, tuple[str, str | None]] = field(default_factory=dict)
    leaders: Collection[tuple[str, str]] = ()
    task: Task = field(default_factory=Task)

    @property
    def endpoint(self) -> Endpoint:
        """The question that two classes answer."""
        return self.task.endpoints[0]

    @property
    def options(self) -> AnalysisOptions:
        """The choices that the analysis depends on."""
        return self.trainings[0].options

    @cached_property
    def entries(self) -> list[Entry]:
        """Each arm of each variant, best on validation data first."""
        return rank_entries(self.trainings, self.origins)

    @property
    def ranked(self) -> list[Entry]:
        """The entries in which every site trained."""
        return [entry for entry in self.entries if entry.left_out is None]

    @cached_property
    def best(self) -> Entry | None:
        """The federated entry that did best on validation data. None for one training, whose primary arm leads."""
        if len(self.trainings) == 1 or not self.ranked:
            return None
        rivals = [entry for entry in self.ranked if entry.kind in FEDERATED_KINDS]
        rivals = [entry for entry in rivals if (entry.variant, entry.arm) in self.leaders] or rivals
        # A single global model is the question asked; a personalised arm stands in only where there is none.
        return min(rivals, key=lambda entry: entry.personalised, default=self.ranked[0])

    @cached_property
    def lineup(self) -> list[Entry]:
        """The best entry, the rest of its variant, and the local and centralized arms that the variant lacks."""
        if (best := self.best) is None:
            return []
        references = (counterpart(best, kind, self.ranked) for kind in ("centralized", LOCAL))
        own = (entry for entry in self.ranked if entry.variant == best.variant)
        return list(dict.fromkeys([best, *own, *filter(None, references)]))

    @cached_property
    def shown(self) -> Evidence:
        """The one training, or else the best-ranked variant over all its folds and seeds."""
        if not self.lineup:
            return self.trainings[0]
        sources = grouped(
            (model, training)
            for entry in self.lineup
            for training in entry.trainings
            for model in (training.roles.local.values() if entry.arm == LOCAL else [entry.arm])
        )
        kinds = {entry.arm: entry.kind for entry in self.lineup}
        roles = Roles.of(sources, {model: kinds[model] for model in sources if home_of(model) is None})
        return OutOfFold(roles, sources)

    @property
    def example(self) -> TrainingEvidence:
        """The first training behind `shown`, for what cannot be put together over several."""
        return self.best.trainings[0] if self.best else self.trainings[0]

    @cached_property
    def metrics(self) -> Result:
        """The rows of metrics.csv."""
        return self.result(metric_rows)

    @cached_property
    def comparisons(self) -> Result:
        """The rows of comparisons.csv."""
        return self.result(comparison_rows)

    @cached_property
    def hypotheses(self) -> Hypotheses | None:
        """The verdicts on the leading federated arm, if there is one."""
        return judge(self.shown, primary) if (primary := self.shown.roles.primary) else None

    def result(self, rows_of: Callable[[Evidence], Iterable[Row]]) -> Result:
        """Return the table that `rows_of` makes of each training, and of `shown`."""
        return Result({each: list(rows_of(each)) for each in dict.fromkeys([*self.trainings, self.shown])}, self.shown)
