"""A site's memory of one training. It lives on disk, so any process can take the next round and a resume is exact."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from fedmolar.models.tensor_files import Arrays, DamagedFile, load_arrays, prefixed, save_arrays, under
from fedmolar.protocol.envelopes import SendableError
from fedmolar.site.context import Order
from fedmolar_analysis.files import safe_name


@dataclass
class SiteState:
    """What a site holds of one model after a `round`: its strategy's state, optimizers and kept weights."""

    folder: Path
    round: int | None
    strategy: Arrays = field(default_factory=dict)
    optimizers: Arrays = field(default_factory=dict)
    kept: Arrays = field(default_factory=dict)

    @classmethod
    def of(cls, order: Order) -> SiteState:
        """Return the state after the round that `order` names. A later one may be of a round the server never saved."""
        key, round = order.request.training.key, order.request.state_round
        state = cls(order.context.state_folder / key / safe_name(order.site), round)
        if round is not None:
            try:
                arrays = load_arrays(state._file(round))
            except (FileNotFoundError, DamagedFile) as error:
                how = "damaged" if isinstance(error, DamagedFile) else "gone from its disk"
                raise SendableError(
                    f"its state after round {round + 1} is {how}. Delete work/records/{key} in the study's folder at "
                    "the server, and --resume trains that one model again."
                ) from None
            state.strategy, state.optimizers, state.kept = (
                under(part, arrays) for part in ("strategy", "optimizers", "kept")
            )
        return state

    def save(self, round: int) -> None:
        """Write it as the state after `round`. The one before stays, until the server has accepted this one."""
        for stale in set(self.folder.glob("round-*")) - {self._file(self.round)}:
            stale.unlink()
        parts = prefixed("strategy", self.strategy) | prefixed("optimizers", self.optimizers)
        save_arrays(self._file(round), parts | prefixed("kept", self.kept))

    @property
    def own_model(self) -> Path:
        """The file with the final weights of the site's own model."""
        return self.folder / "final.safetensors"

    def _file(self, round: int | None) -> Path:
        return self.folder / f"round-{round}.safetensors"
