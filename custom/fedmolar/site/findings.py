"""What a site makes of its own scores: summaries for the server, and a report for itself."""

from __future__ import annotations

from typing import Any

import pandas as pd

from fedmolar.protocol.messages import Reply
from fedmolar.runs.folder import SiteInfo
from fedmolar.runs.provenance import new_run_info
from fedmolar.runs.records import Records
from fedmolar.runs.tables import predictions_table, split_table
from fedmolar.site.description import describe
from fedmolar.site.host import Host
from fedmolar.site.sharing import Outgoing
from fedmolar_analysis.exchange import placement_sums, site_histograms, summarize_site


def summarize(host: Host, site: str) -> Outgoing:
    predictions, least = _predictions(host, site), host.gate.min_cases
    histograms = site_histograms(predictions, least) if host.gate.allows("histograms") else None
    return Outgoing(Reply(summaries=summarize_site(predictions, least), histograms=histograms))


def placements(host: Host, site: str, pooled: dict[str, Any]) -> Outgoing:
    return Outgoing(Reply(placements=placement_sums(_predictions(host, site), pooled, host.gate.min_cases)))


def write_own_report(host: Host, site: str, about: SiteInfo) -> Outgoing:
    """The site's copy of each model is calibrated, and its threshold chosen, on the site's own validation cases."""
    from fedmolar.reporting.completion import finish

    manifest, run = host.manifest, host.run_folder(site)
    description = describe(host, site).reply.description
    assert description is not None
    info = new_run_info(host.settings(), simulated=False).model_copy(
        update=description.model_dump(include={"classes", "phantoms", "crop_recipe", "data_hash"})
    )
    info.sites = {site: about}
    info.notes = [*manifest.notes, f"This is the own report of {site}. It rests on that site's cases alone."]
    finish(run, run, info, split_table(host.cases(site), host.settings()), host.policy.allow_imports)
    return Outgoing(Reply())


def _predictions(host: Host, site: str) -> pd.DataFrame:
    scored = [result for result in Records(host.run_folder(site)).results() if result.scores]
    return predictions_table(scored, split_table(host.cases(site), host.settings()))
