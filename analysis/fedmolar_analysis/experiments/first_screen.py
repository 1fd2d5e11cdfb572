"""The study's question, answered over all folds and seeds for the arm that did best on validation data."""

from __future__ import annotations

from fedmolar_analysis.experiments.figures import ranking_figure
from fedmolar_analysis.experiments.folds import at_home, at_site, mean_auc, paired_difference, seeds_of, sites_of
from fedmolar_analysis.experiments.leaderboard import PERSONALISED
from fedmolar_analysis.experiments.study import Entry, Study, counterpart
from fedmolar_analysis.render.document import Block, Figure, Paragraph
from fedmolar_analysis.render.wording import count, in_prose, listing
from fedmolar_analysis.roles import FEDERATED_KINDS, LOCAL
from fedmolar_analysis.sections.answer import against_pooling, answer_paragraph
from fedmolar_analysis.stats.estimates import mean_of_independent
from fedmolar_analysis.stats.verdicts import non_inferiority, superiority

MOST_ROWS_ON_FIRST_SCREEN = 10


def answer_blocks(study: Study, margin: float) -> list[Block]:
    if not study.ranked:
        return [Paragraph("Every variant leaves a site out. The results are in the section on those sites.")]
    rivals = [entry for entry in study.ranked if entry.kind in FEDERATED_KINDS]
    # A single global model is the question asked; a personalised arm stands in only where there is none.
    best = min(rivals, key=lambda entry: entry.personalised, default=study.ranked[0])
    local, centralized = (counterpart(best, kind, study.ranked) for kind in (LOCAL, "centralized"))
    featured = list(dict.fromkeys(filter(None, [best, centralized, local])))
    blocks: list[Block] = [_overview(best, featured, rivals)]
    if rivals:
        blocks += _against_local(best, local) if local else []
        if centralized:
            verdict = non_inferiority(paired_difference(centralized.test, best.test), margin, _cases(best))
            blocks.append(against_pooling(best.name, verdict, margin))
        if absent := [name for name, entry in ((LOCAL, local), ("centralized", centralized)) if entry is None]:
            blocks.append(Paragraph(f"There is no {' or '.join(absent)} model to compare {best.name} with."))
    kept = list(dict.fromkeys([*featured, *study.ranked]))[:MOST_ROWS_ON_FIRST_SCREEN]
    figure = ranking_figure(study, [entry for entry in study.ranked if entry in kept], margin)
    caption = "Test AUCs with 95% confidence intervals, averaged over folds and seeds"
    caption += ", in order of validation AUC." if best.validation.value is not None else "."
    caption += f" The leaderboard has all {len(study.ranked)} rows." * (len(kept) < len(study.ranked))
    return [*blocks, Figure(figure, "answer", caption)]


def _cases(entry: Entry) -> int:
    return sum(len(scored.labels) for scored in entry.test.values())


def _overview(best: Entry, featured: list[Entry], rivals: list[Entry]) -> Paragraph:
    aucs = [f"{in_prose(mean_auc(entry.test))} for {_describe(entry)}" for entry in featured]
    text = (
        f"Over {count(len(best.test), 'fold')} and {count(len(seeds_of(best.test)), 'seed')}, on "
        f"{count(_cases(best), 'test case')}, the mean AUC was {listing(aucs)}."
    )
    alike = sum(entry.personalised == best.personalised for entry in rivals)
    if len(rivals) > 1 and best.validation.value is None:
        text += f" With no validation data to choose by, {best.name} stands for the {len(rivals)} federated entries."
    elif alike > 1:
        kind = "personalised" if best.personalised else "single-model federated"
        text += f" Of {alike} {kind} entries, {best.name} is named here because it did best on validation data."
    return Paragraph(text + (f" For {best.name}, {PERSONALISED}." if best.personalised and rivals else ""))


def _describe(entry: Entry) -> str:
    if entry.kind != LOCAL:
        return entry.name
    what = "local models at their own sites" if entry.personalised else "the average local model"
    return entry.name.replace(LOCAL, what, 1)


def _against_local(best: Entry, local: Entry) -> list[Paragraph]:
    homes = {site: at_home(local.test, site) for site in sites_of(local.test)}
    differences = [
        paired_difference(at_site(best.test, site), home)
        for site, home in homes.items()
        if all(len(scored.models) for scored in home.values())
    ]
    paragraphs = []
    if differences:
        verdict = superiority(mean_of_independent(differences), _cases(best))
        text = (
            "Against each site's own model on that site's test cases, the mean difference in AUC was "
            f"{in_prose(verdict.estimate, signed=True)}."
        )
        text += f" ({verdict.estimate.note}.)" if verdict.estimate.note and verdict.low is not None else ""
        paragraphs.append(answer_paragraph(f"Is {best.name} better than local training at home?", verdict, text))
    if not local.personalised and len(homes) != 1:
        verdict = superiority(paired_difference(best.test, local.test), _cases(best))
        text = f"On the pooled test cases, its difference from their mean AUC was {in_prose(verdict.estimate, True)}."
        paragraphs.append(answer_paragraph("Is it better than the average local model away from home?", verdict, text))
    return paragraphs
