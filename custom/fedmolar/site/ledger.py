"""What a real site has spent of its patients' privacy, across folds, seeds, studies and jobs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from fedmolar.errors import InputError
from fedmolar.privacy.accounting import cost_of, epsilon_of
from fedmolar.protocol.envelopes import SendableError
from fedmolar.settings.schema import PrivacySettings
from fedmolar.site.policy import SitePolicy

_ROUNDING = 1 + 1e-9  # So that a model of exactly the site's epsilon fits.


class Charge(BaseModel):
    """One line of the ledger: one model of one study."""

    time: str
    study: str
    model: str
    epsilon: float = Field(gt=0)
    delta: float = Field(gt=0)

    @property
    def cost(self) -> float:
        """In the unit that adds up."""
        return cost_of(self.epsilon, self.delta)


class Ledger:
    """The ledger of the site with this `policy`.

    Every model counts against every patient, though a fold's own test patients did not train it.
    """

    def __init__(self, policy: SitePolicy) -> None:
        self._policy, self.file = policy, Path(policy.folder) / "ledger.jsonl"

    def charges(self) -> list[Charge]:
        """Return all, the oldest first."""
        lines = self.file.read_bytes().splitlines() if self.file.exists() else []
        try:
            return [Charge.model_validate_json(line) for line in lines if line.strip()]
        except ValidationError as error:
            raise InputError(f"{self.file} is damaged, so what the site has spent is not known: {error}") from error

    def epsilon(self, further_cost: float = 0) -> float:
        """Return that of all charges and a `further_cost` together, at the site's own delta."""
        return epsilon_of(self._spent() + further_cost, self._policy.delta)

    def still_to_pay(self, study: str, models: Mapping[str, float]) -> float:
        """Return the cost of the `models` of a `study` that have not been charged yet."""
        paid = {charge.model for charge in self.charges() if charge.study == study}
        return sum(cost for model, cost in models.items() if model not in paid)

    def refuse_past_budget(self, cost: float) -> None:
        """Refuse a `cost` that would take the site past its `max_epsilon`."""
        most, delta = self._policy.max_epsilon, self._policy.delta
        if most is not None and cost and self._spent() + cost > cost_of(most, delta) * _ROUNDING:
            raise SendableError(
                f"it refuses a study past its budget (max_epsilon). It has spent an epsilon of {self.epsilon():.3g}, "
                f"this would make it {self.epsilon(cost):.3g}, and it allows {most:g} at delta {delta:g}. "
                "Lower privacy.epsilon, or train fewer folds, seeds or variants."
            )

    def charge(self, study: str, model: str, privacy: PrivacySettings) -> None:
        """Charge the epsilon in `privacy` for a whole `model` of a `study`. It is on the disk when this returns."""
        assert privacy.epsilon is not None
        time = datetime.now(UTC).isoformat(timespec="seconds")
        charge = Charge(time=time, study=study, model=model, epsilon=privacy.epsilon, delta=privacy.delta)
        with FileLock(self.file.with_suffix(".lock")):  # Two jobs may run at once.
            self.refuse_past_budget(charge.cost)
            with self.file.open("a", encoding="utf-8") as ledger:
                ledger.write(charge.model_dump_json() + "\n")
                ledger.flush()
                os.fsync(ledger.fileno())

    def _spent(self) -> float:
        return sum(charge.cost for charge in self.charges())
