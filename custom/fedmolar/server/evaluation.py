"""After the last round: the final model is settled, kept, and scored at every site that may have it."""

from __future__ import annotations

from collections.abc import Sequence

from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.protocol.messages import MODEL, Task
from fedmolar.runs.records import Records
from fedmolar.server.rounds import Rounds
from fedmolar.server.updates import checked
from fedmolar.training.final_model import final_weights
from fedmolar_analysis.roles import POOLED


def evaluate(rounds: Rounds, records: Records) -> None:
    training, roster = rounds.training, rounds.roster
    everywhere = list(roster.sites)
    if not rounds.strategy.personalised:
        weights = final_weights(rounds.kept, rounds.weights)
        records.write_model(training, weights)
        _score(rounds, everywhere, weights, curve=rounds.needs_curve_point)
    elif training.home:
        # A model whose weights stay at home can be scored only there.
        weights = _collect(rounds, training.home, records)
        _score(rounds, everywhere if weights else [training.home], weights)
    else:

        def personalised(site: str) -> None:
            if roster.tolerating(lambda: (_collect(rounds, site, records),), f"It has no {training.model} model."):
                _score(rounds, [site], {})

        roster.at_once(personalised, list(rounds.cases))
        _score(rounds, [site for site in everywhere if site not in rounds.cases], rounds.weights)


def _collect(rounds: Rounds, site: str, records: Records) -> Arrays:
    """Have a site settle its own model. The weights come back only if it shares them."""
    answer = rounds.ask(Task.SUBMIT_MODEL, [site], rounds.weights_for(site), curve=rounds.needs_curve_point)
    weights = under(MODEL, answer.arrays)
    if weights or site == POOLED:
        weights = checked(site, weights, rounds.weights)
        records.write_model(rounds.training, weights, site=None if rounds.training.home else site)
    return weights


def _score(rounds: Rounds, sites: Sequence[str], weights: Arrays, curve: bool = False) -> None:
    """Without weights, a site scores with its own model."""

    def score(group: list[str]) -> None:
        answer = rounds.roster.tolerating(
            lambda: rounds.ask(Task.VALIDATE, group, prefixed(MODEL, weights), score=True, curve=curve),
            "Its cases are left out of the results.",
        )
        for site, reply in answer.replies.items() if answer else ():
            if reply.scores:
                rounds.result.scores[site] = reply.scores

    rounds.roster.at_once(score, rounds.roster.groups(sites))
