"""What a real site has spent of its patients' privacy, across folds, seeds, studies and jobs."""

from __future__ import annotations

import os
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from fedmolar.errors import InputError
from fedmolar.privacy.accounting import cost_of, epsilon_of
from fedmolar.settings.schema import PrivacySettings
from fedmolar.site.folder import timestamp
from fedmolar.site.policy import SitePolicy

_ROUNDING = 1 + 1e-9  # So that a model of exactly the site's epsilon fits.


class Charge(BaseModel):
    """One line of the ledger: one model of one study."""

    time: str
    study: str
    model: str
    epsilon: float = Field(gt=0)
    delta: float = Field(gt=0)


class Ledger:
    """The ledger of the site with this `policy`.

    Every model counts against every patient, though a fold's own test patients did not train it.
    """

    def __init__(self, policy: SitePolicy) -> None:
        self._policy, self.file = policy, Path(policy.folder) / "ledger.jsonl"
        self.lock = FileLock(self.file.with_suffix(".lock"))  # Two jobs may run at once.

    def epsilon(self, further_cost: float = 0) -> float:
        """Return that of all charges and a `further_cost` together, at the site's own delta."""
        return epsilon_of(self._spent() + further_cost, self._policy.delta)

    def would_pass(self, epsilon: float, cost: float) -> bool:
        """Return whether a further `cost` would take the site's total past `epsilon`. One of nothing never does."""
        return bool(cost) and self._spent() + cost > cost_of(epsilon, self._policy.delta) * _ROUNDING

    def charge(self, study: str, model: str, privacy: PrivacySettings) -> None:
        """Charge the epsilon in `privacy` for a whole `model` of a `study`, under `lock`. It is then on the disk."""
        charge = Charge(time=timestamp(), study=study, model=model, **privacy.model_dump(include={"epsilon", "delta"}))
        with self.file.open("a", encoding="utf-8") as ledger:
            ledger.write(charge.model_dump_json() + "\n")
            ledger.flush()
            os.fsync(ledger.fileno())

    def _spent(self) -> float:
        lines = self.file.read_bytes().splitlines() if self.file.exists() else []
        try:
            charges = [Charge.model_validate_json(line) for line in lines if line.strip()]
        except ValidationError as error:
            raise InputError(f"{self.file} is damaged, so what the site has spent is not known: {error}") from error
        return sum(cost_of(charge.epsilon, charge.delta) for charge in charges)
