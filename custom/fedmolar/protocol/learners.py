"""The two kinds of learner: a whole network, and a head on a frozen encoder.

`server/coordinator.py` and `site/tasks.py` each hold a table from the kind to their half of its work.
"""

from __future__ import annotations

from dataclasses import dataclass

from fedmolar.settings.schema import ModelSettings
from fedmolar.strategies import is_exact, strategy_class


@dataclass(frozen=True)
class Learner:
    """A kind of learner.

    Attributes:
        in_rounds: Whether the backbone trains, as `train` says. Otherwise a penalty is chosen on frozen features.
        refusal: Completes "ARM ..." for an arm that it does not take.
    """

    in_rounds: bool
    refusal: str

    def takes(self, arm: str) -> bool:
        """Return whether `arm` can train this kind."""
        return not is_exact(arm) if self.in_rounds else strategy_class(arm).fits_heads


NETWORK = Learner(
    in_rounds=True,
    refusal="fits a head on a frozen encoder, but this backbone would be trained. Use --config exact, or set "
    "model.layer to the layer whose features the head takes. To train the backbone, use fedavg.",
)
HEAD = Learner(
    in_rounds=False,
    refusal="trains a whole network, but model.layer freezes this one. Use the arm exact, or give this arm a variant "
    "of its own with model.layer=null.",
)


def learner_of(model: ModelSettings) -> Learner:
    """Return the kind of learner that the settings of `model` ask for."""
    return HEAD if model.frozen else NETWORK
