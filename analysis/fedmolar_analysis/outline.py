"""The one outline of a report, for a run, a validation and a table of predictions.

To add a section, write its function in sections/ and give it a line in `_SUPPLEMENT`, or in `_MANUSCRIPT`, which must
keep to 2,000 words, four tables and four figures. If it needs new evidence, add a field to `Study`, and fill it in
fedmolar/reporting/build.py.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from fedmolar_analysis.evidence.messages import NoisyHistogram
from fedmolar_analysis.evidence.protocol import OperatingPoint
from fedmolar_analysis.evidence.summaries import SentBySite
from fedmolar_analysis.render.document import (
    Block,
    Bullets,
    Figure,
    Paragraph,
    ReportTable,
    Section,
    blocks_in,
    cross_referenced,
)
from fedmolar_analysis.render.wording import Wording
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.records import ReferenceStandard
from fedmolar_analysis.roles import Roles
from fedmolar_analysis.sections import (
    answer,
    back_matter,
    cohort,
    data,
    decisions,
    heat_maps,
    labels,
    leaderboard,
    manuscript,
    pooled,
    privacy,
    reference_standard,
    sites,
    statement,
    training,
    validation,
)
from fedmolar_analysis.sections.cohort import Cohort
from fedmolar_analysis.sections.heat_maps import HeatMaps


@dataclass(frozen=True, eq=False)
class Study:
    """All the evidence that a report can be made from. What a study lacks is None.

    Its texts are printed word for word, so none may hold a patient's id, a file name or a path.

    Attributes:
        findings: The results.
        cases: Every fold's cases, or the counts that the sites sent of them.
        lacking: A sentence on what those lack, or "".
        wording: The words of the task's field.
        cautions: What a reader must see before the answer.
        failed: The arms whose training failed.
        phantoms: Whether the images were drawn by code.
        sites: All that took part, whether or not they shared results.
        cohort: The patients' characteristics, in counts.
        standards: How the labels were made.
        warnings: How many of each kind the data checks gave.
        notes: What else befell the data or the study.
        shared: What each site sent, where no single cases came.
        guarantees: The table of what differential privacy covers.
        histogram: In a bounded study, all that the sites told of their held-out patients.
        unsent: In a simulation of one, the predictions that real sites would have kept.
        history: The shown training's rows of training/history.csv.
        roles: Those of the models in it.
        signals: What the server saw of each site in each round.
        similarity: training/similarity.csv.
        learning_curve: Of a head, with the rows of learning-curve.csv.
        heat_maps: Where the models looked.
        design: The abstract's sentences on what was trained and tested.
        methods: The manuscript's paragraphs on data and training, by their leads.
        further_methods: The supplement's.
        provenance: Lines on when, where and with what the study was made.
        settings: The table of every setting.
        limits: Those that the manuscript must state, the weightiest first.
        further_limits: The supplement's.
        models: In a validation, a row on each model's file.
        at_home: In a validation, each model's figures from its own study.
        copies: In a validation, each recalibrated copy's file and operating point, by model.
    """

    findings: Findings
    cases: pd.DataFrame
    lacking: str = ""
    wording: Wording = field(default_factory=Wording)
    cautions: Sequence[str] = ()
    failed: Collection[str] = ()
    phantoms: bool = False
    sites: Sequence[str] = ()
    cohort: Cohort | None = None
    standards: Sequence[ReferenceStandard] = ()
    warnings: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    shared: Mapping[str, SentBySite] | None = None
    guarantees: ReportTable | None = None
    histogram: NoisyHistogram | None = None
    unsent: pd.DataFrame | None = None
    history: pd.DataFrame | None = None
    roles: Roles | None = None
    signals: pd.DataFrame | None = None
    similarity: pd.DataFrame = field(default_factory=pd.DataFrame)
    heat_maps: HeatMaps | None = None
    learning_curve: pd.DataFrame | None = None
    design: str = ""
    methods: Mapping[str, str] = field(default_factory=dict)
    further_methods: str | None = None
    provenance: Sequence[str] | None = None
    settings: ReportTable | None = None
    limits: Sequence[str] = ()
    further_limits: Sequence[str] = ()
    models: pd.DataFrame | None = None
    at_home: validation.AtHome | None = None
    copies: Mapping[str, tuple[str, OperatingPoint]] | None = None

    @property
    def trained(self) -> Findings | None:
        """The findings, unless the models came finished, so that nothing may be chosen on these cases."""
        return None if self.findings.shown.frozen else self.findings

    @property
    def described(self) -> Cohort:
        """The `cohort`, which may be empty."""
        return self.cohort or Cohort()

    @property
    def conclusion(self) -> str:
        """What a paper may conclude."""
        if self.at_home is not None:
            return validation.conclusion(self.findings, self.at_home)
        return answer.conclusion(self.findings, self.failed)


def _part(make: Callable[..., Sequence[Block]], *needs: str) -> Callable[[Study], Sequence[Block]]:
    """Some blocks of a section. `make` is given the evidence that `needs` names, and is not called if any is None."""

    def blocks_of(study: Study) -> Sequence[Block]:
        evidence = [getattr(study, name) for name in needs]
        return [] if any(each is None for each in evidence) else make(*evidence)

    return blocks_of


_MANUSCRIPT = {
    "Answer": [
        _part(lambda cautions: [Paragraph(text, kind="warning") for text in cautions], "cautions"),
        _part(privacy.choice_blocks, "trained"),
        _part(answer.answer_blocks, "trained", "failed"),
        _part(lambda *_: [privacy.LOCAL_QUESTION], "trained", "histogram"),
        _part(validation.verdict_blocks, "findings", "at_home"),
    ],
    "Abstract": [_part(manuscript.abstract_blocks, "findings", "wording", "cases", "design", "conclusion", "failed")],
    "Methods": [
        _part(reference_standard.task_blocks, "findings", "wording", "standards"),
        _part(lambda methods: [Paragraph(text, lead) for lead, text in methods.items()], "methods"),
        _part(validation.method_blocks, "findings", "models"),
        _part(statement.statistics_blocks, "findings"),
    ],
    "Results": [
        _part(data.flow_blocks, "findings", "cases", "standards", "lacking"),
        _part(cohort.first_table, "findings", "cases", "described", "lacking"),
        _part(manuscript.result_blocks, "trained", "failed"),
        _part(validation.result_blocks, "findings", "at_home"),
        _part(privacy.cost_blocks, "trained", "unsent"),
        _part(pooled.roc_blocks, "findings"),
        _part(labels.endpoint_blocks, "findings"),
        _part(partial(sites.forest_blocks, in_manuscript=True), "findings"),
        _part(labels.triage_blocks, "trained", "wording"),
    ],
    "Limitations": [_part(statement.limitation_blocks, "findings", "wording", "limits")],
    "What to do next": [
        _part(manuscript.first_steps, "trained", "cases", "failed", "phantoms"),
        _part(validation.next_steps, "findings", "at_home", "phantoms"),
        _part(lambda _: [manuscript.VALIDATE], "trained"),
        _part(labels.learning_step, "learning_curve", "findings"),
        _part(lambda _, *evidence: labels.review_step(*evidence), "history", "trained", "phantoms", "failed"),
        _part(lambda: [manuscript.COMPLETE]),
    ],
}
_SUPPLEMENT = {
    "Further methods": [
        _part(lambda text: [Paragraph(text, "Data and training.")], "further_methods"),
        _part(statement.further_statistics_blocks, "findings"),
        _part(manuscript.name_blocks, "findings"),
        _part(pooled.scope_blocks, "trained"),
    ],
    "Further limits": [_part(statement.further_limit_blocks, "findings", "further_limits")],
    "Models": [_part(validation.model_blocks, "models")],
    "Data": [
        _part(data.counts_blocks, "findings", "cases", "wording", "lacking"),
        _part(cohort.cohort_blocks, "cohort"),
        _part(data.exclusion_blocks, "findings", "cases", "warnings", "notes"),
    ],
    "Reference standard": [_part(reference_standard.standard_blocks, "standards", "sites")],
    "What the sites shared": [_part(sites.sharing_blocks, "findings", "shared")],
    "Leaderboard": [_part(leaderboard.leaderboard_blocks, "trained")],
    "Folds and seeds": [_part(leaderboard.fold_blocks, "trained")],
    "At a site that never trained": [_part(leaderboard.left_out_blocks, "trained")],
    "The cost of privacy filters": [_part(leaderboard.privacy_cost_blocks, "trained")],
    "Pooled test set": [_part(pooled.pooled_blocks, "findings")],
    "Each endpoint": [_part(labels.endpoint_metric_blocks, "findings")],
    "Statistical tests": [_part(pooled.comparison_blocks, "findings")],
    "Site by site": [_part(sites.site_blocks, "findings"), _part(sites.site_threshold_blocks, "trained")],
    "Subgroups": [_part(sites.subgroup_blocks, "findings")],
    "Thresholds": [_part(decisions.threshold_blocks, "trained", "wording")],
    "Calibration": [_part(decisions.calibration_blocks, "findings")],
    "Decision curve": [_part(decisions.decision_blocks, "findings", "wording")],
    "Differential privacy": [
        _part(lambda table: [table], "guarantees"),
        _part(privacy.histogram_blocks, "findings", "histogram"),
    ],
    "Would more labels help?": [_part(labels.learning_blocks, "learning_curve", "findings")],
    "Training": [_part(training.training_blocks, "trained", "history", "roles")],
    "Monitoring": [_part(training.monitoring_blocks, "signals", "similarity")],
    "Heat maps": [_part(heat_maps.heat_map_blocks, "heat_maps")],
    "A recalibrated copy": [_part(validation.recalibration_blocks, "findings", "copies")],
    "Provenance": [_part(lambda lines: [Bullets(lines)], "provenance"), _part(lambda table: [table], "settings")],
}


def sections_of(study: Study) -> list[Section]:
    """Return the manuscript's and then the supplement's sections, as far as the `study` has evidence for them."""
    main, rest = (
        [
            Section(title, [block for part in parts for block in part(study)], outline is _SUPPLEMENT)
            for title, parts in outline.items()
        ]
        for outline in (_MANUSCRIPT, _SUPPLEMENT)
    )
    main[0], rest = _with_limit_and_step(*main), [section for section in rest if section.blocks]
    rest.append(Section("Terms", back_matter.term_blocks([*main, *rest], study.wording), True))
    rest.append(Section("Draft checklist", back_matter.checklist_blocks([*main, *rest]), True))
    for page in (main, rest):
        page.append(Section("References", back_matter.reference_blocks(page, study.wording), page is rest))
    return cross_referenced([section for section in (*main, *rest) if section.blocks])


def _with_limit_and_step(first: Section, *others: Section) -> Section:
    """A reader who stops at the answer must have the first limitation and the first steps, above any figure."""
    named = {section.title: [section] for section in others}
    limits, steps = blocks_in(named["Limitations"], Bullets)[0].items, blocks_in(named["What to do next"], Paragraph)
    what_next = " ".join([steps[0].lead, steps[0].text, *(step.lead for step in steps[1:-1][:1])])
    added = [
        *(Paragraph(limit, "Main limit.", "answer") for limit in limits[:1]),
        Paragraph(what_next, "What next.", "answer"),
    ]
    return replace(first, blocks=sorted([*first.blocks, *added], key=lambda block: isinstance(block, Figure)))
