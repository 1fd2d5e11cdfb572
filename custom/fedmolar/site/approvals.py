"""The studies that a site has been asked to join, and which of them its people have approved."""

from __future__ import annotations

from pathlib import Path

from pydantic import BaseModel

from fedmolar.data.fingerprint import digest
from fedmolar.errors import InputError
from fedmolar.protocol.plan import StudyPlan
from fedmolar.site.folder import timestamp
from fedmolar_analysis.files import read_json, write_json

_CODE_DIGITS = 32  # Too many for a coordinator to find two studies with one code.


class Proposal(BaseModel):
    """A study as one site was asked it."""

    site: str  # Which of the plan's sites this one is.
    plan: StudyPlan
    fingerprints: dict[str, str]  # Of each key on the roster of secure sums.
    tokens: dict[str, str]  # With which those sites remember the study.
    own_token: str = ""  # With which this one does, also where it is on no roster.
    asked: str = ""
    approved: str = ""
    unbounded: bool = False  # Whether the approval holds for an unbounded study too.

    @property
    def code(self) -> str:
        """Equal at all sites that were asked the same.

        A study's id is part of it, so one approval is for one study. So are the tokens, which
        vouch for the keys of secure sums.
        """
        return digest([[self.plan.id, self.tokens], self.plan.terms, self.fingerprints])[:_CODE_DIGITS]


class Approvals:
    """The proposals that are kept in a `site_folder`."""

    def __init__(self, site_folder: Path) -> None:
        self._folder = site_folder / "approvals"

    def decision(self, proposal: Proposal) -> Proposal:
        """Return `proposal` with what has been decided on it. A new one is kept, for `fedmolar site` to show.

        It is new again if the site has deleted its records of the study, and so would answer all of it afresh.
        """
        path = self._file(proposal.code)
        if not path.exists() or read_json(path).get("own_token") != proposal.own_token:
            write_json(path, proposal.model_dump(mode="json") | {"asked": timestamp()})
        return Proposal.model_validate(read_json(path))

    def proposals(self) -> dict[str, Proposal]:
        """Return all by their code, the oldest first."""
        found = {path.stem: Proposal.model_validate(read_json(path)) for path in self._folder.glob("[!.]*.json")}
        return dict(sorted(found.items(), key=lambda item: item[1].asked))

    def find(self, code: str) -> Proposal:
        """Return the proposal with this `code`, or raise InputError."""
        if code not in (proposals := self.proposals()):
            raise InputError(f"No study with the code {code} has asked to run here. `fedmolar site KIT` lists them.")
        return proposals[code]

    def decide(self, code: str, approve: bool, unbounded: bool = False) -> Proposal:
        """Approve the proposal with this `code`, even as an `unbounded` study, or withdraw that. Return it."""
        proposal = self.find(code).model_copy(
            update={"approved": timestamp() if approve else "", "unbounded": unbounded}
        )
        write_json(self._file(code), proposal.model_dump(mode="json"))
        return proposal

    def _file(self, code: str) -> Path:
        return self._folder / f"{code}.json"
