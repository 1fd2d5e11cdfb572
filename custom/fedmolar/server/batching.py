"""Lets many fits share each exchange with the sites, since a task costs far more than the sums that it carries."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Lock

from fedmolar.models.tensor_files import Arrays, under
from fedmolar.protocol.envelopes import Answer, SiteFailure, numbered
from fedmolar.protocol.messages import ComputeCost
from fedmolar.protocol.tasks import ModelReply, Question, SumOverCases
from fedmolar.server.roster import Roster

Outcomes = dict[str, Answer[ModelReply] | SiteFailure]


class Batcher:
    """Asks the sites of `roster` for so many `fits`, each of which runs in a thread of its own.

    When all that are unfinished have a question, those are sent together.
    """

    def __init__(self, roster: Roster, fits: int) -> None:
        self._roster, self._unfinished = roster, fits
        self._waiting: dict[str, tuple[Question, Arrays]] = {}  # By the model's key, as are the outcomes.
        self._outcomes: Future[dict[str, Outcomes]] = Future()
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
        with self._lock:
            self._waiting[question.training.key] = question, arrays
            outcomes = self._outcomes
            self._send_if_all_wait()
        return outcomes.result()[question.training.key]

    def _send_if_all_wait(self) -> None:
        if self._waiting and len(self._waiting) >= self._unfinished:
            try:
                self._outcomes.set_result(self._send())
            except BaseException as error:
                self._outcomes.set_exception(error)
            self._waiting, self._outcomes = {}, Future()

    def _send(self) -> dict[str, Outcomes]:
        questions, arrays = zip(*(self._waiting[key] for key in sorted(self._waiting)), strict=True)
        sites = sorted({site for question in questions for site in question.sites})
        answers = self._roster.ask_each(SumOverCases(questions=list(questions)), sites, numbered(arrays))
        return {
            question.training.key: {site: _own_part(answers[site], place, len(questions)) for site in question.sites}
            for place, question in enumerate(questions)
        }


def _own_part(answer: Answer[ModelReply] | SiteFailure, place: int, questions: int) -> Answer[ModelReply] | SiteFailure:
    if isinstance(answer, SiteFailure):
        return answer
    return Answer(
        ModelReply(cost=ComputeCost(seconds=answer.reply.cost.seconds / questions)), under(str(place), answer.arrays)
    )
