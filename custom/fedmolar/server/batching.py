"""Lets many fits share each exchange with the sites, since a task costs far more than the sums that it carries."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock

from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.protocol.envelopes import Answer, SiteFailure
from fedmolar.protocol.messages import ComputeCost
from fedmolar.protocol.tasks import ModelReply, Question, SumOverCases
from fedmolar.server.roster import Roster

Outcomes = dict[str, Answer[ModelReply] | SiteFailure]


@dataclass(frozen=True)
class _Waiting:
    question: Question
    arrays: Arrays
    outcomes: Future[Outcomes] = field(default_factory=Future)


class Batcher:
    """Asks the sites of `roster` for so many `fits`, each of which runs in a thread of its own.

    When all that are unfinished have a question, those are sent together.
    """

    def __init__(self, roster: Roster, fits: int) -> None:
        self._roster, self._unfinished = roster, fits
        self._waiting: list[_Waiting] = []
        self._lock = Lock()

    @contextmanager
    def taking_part(self) -> Iterator[None]:
        """Around each fit, so that the others stop waiting for it however it ends."""
        try:
            yield
        finally:
            with self._lock:
                self._unfinished -= 1
                self._send_if_all_wait()

    def ask(self, question: Question, arrays: Arrays) -> Outcomes:
        """Wait for each site's answer to one `question`, with which `arrays` are sent."""
        waiting = _Waiting(question, arrays)
        with self._lock:
            self._waiting.append(waiting)
            self._send_if_all_wait()
        return waiting.outcomes.result()

    def _send_if_all_wait(self) -> None:
        if not self._waiting or len(self._waiting) < self._unfinished:
            return
        batch, self._waiting = sorted(self._waiting, key=lambda waiting: waiting.question.training.key), []
        try:
            outcomes = self._send(batch)
        except BaseException as error:
            for waiting in batch:
                waiting.outcomes.set_exception(error)
        else:
            for waiting, own in zip(batch, outcomes, strict=True):
                waiting.outcomes.set_result(own)

    def _send(self, batch: list[_Waiting]) -> list[Outcomes]:
        request = SumOverCases(questions=[waiting.question for waiting in batch])
        arrays: Arrays = {}
        for place, waiting in enumerate(batch):
            arrays |= prefixed(str(place), waiting.arrays)
        sites = sorted({site for question in request.questions for site in question.sites})
        answers = self._roster.ask_each(request, sites, arrays)
        return [
            {site: _own_part(answers[site], place, len(batch)) for site in question.sites}
            for place, question in enumerate(request.questions)
        ]


def _own_part(answer: Answer[ModelReply] | SiteFailure, place: int, questions: int) -> Answer[ModelReply] | SiteFailure:
    if isinstance(answer, SiteFailure):
        return answer
    return Answer(
        ModelReply(cost=ComputeCost(seconds=answer.reply.cost.seconds / questions)), under(str(place), answer.arrays)
    )
