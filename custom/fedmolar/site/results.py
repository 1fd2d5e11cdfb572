"""What a site makes of its own scores: summaries for the server, and a report for itself."""

from __future__ import annotations

import pandas as pd

from fedmolar.protocol.messages import ComputeCost
from fedmolar.protocol.tasks import PlacementsReply, Reply, SummariesReply, SumPlacements, WriteOwnReport
from fedmolar.runs.folder import SiteInfo
from fedmolar.runs.provenance import new_run_info
from fedmolar.runs.records import Records
from fedmolar.runs.tables import predictions_table, split_table
from fedmolar.site.context import SiteContext
from fedmolar.site.description import description_of
from fedmolar.site.sharing import Outgoing
from fedmolar.site.validation import scored_cases
from fedmolar_analysis.exchange import placement_sums, site_histograms, summarize_site


def summarize(context: SiteContext, site: str) -> Outgoing:
    predictions, least = _predictions(context, site), context.gate.min_cases
    histograms = site_histograms(predictions, least) if context.gate.allows("histograms") else None
    summaries = summarize_site(predictions, least, {model.name: model.threshold for model in context.plan.models})
    return Outgoing(SummariesReply.model_validate({"summaries": summaries, "histograms": histograms}))


def sum_placements(context: SiteContext, site: str, request: SumPlacements) -> Outgoing:
    sums = placement_sums(_predictions(context, site), request.pooled.model_dump(mode="json"), context.gate.min_cases)
    return Outgoing(PlacementsReply.model_validate({"placements": sums}))


def write_own_report(context: SiteContext, site: str, request: WriteOwnReport, cost: ComputeCost | None) -> Outgoing:
    """Write the site's own run folder. Its copy of each model is calibrated on the site's own validation cases."""
    from fedmolar.reporting.completion import complete_run

    snapshot, run = context.snapshot, context.run_folder(site)
    description = description_of(snapshot, site, context.gate)
    info = new_run_info(context.settings(), simulated=False).model_copy(
        update=description.model_dump(include={"classes", "phantoms", "crop_recipe", "data_hash"})
    )
    hardware = cost.model_dump(include={"device", "precision", "threads"}) if cost else {}
    info.sites = {site: SiteInfo.of(description).model_copy(update=hardware)}
    info.notes = [*snapshot.notes, f"This is the own report of {site}. It rests on that site's cases alone."]
    info.warnings, info.cautions = snapshot.warnings, request.cautions
    info.reference_standards = [each.model_copy(update={"sites": ()}) for each in snapshot.standards]
    complete_run(run, run, info, split_table(snapshot), context.policy.allow_imports, device=context.policy.device)
    return Outgoing(Reply())


def _predictions(context: SiteContext, site: str) -> pd.DataFrame:
    if context.plan.models:
        return scored_cases(context)
    scored = [result for result in Records(context.run_folder(site)).results() if result.scores]
    return predictions_table(scored, split_table(context.snapshot, site))
