"""A site's memory of one training. It lives on disk, so any process can take the next round and a resume is exact."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from fedmolar.models.tensor_files import Arrays, DamagedFile, load_arrays, prefixed, save_arrays, under
from fedmolar.site.faults import SiteFault
from fedmolar_analysis.files import safe_name

_OWN_MODEL = "final.safetensors"


@dataclass
class SiteState:
    folder: Path
    round: int | None
    strategy: Arrays = field(default_factory=dict)
    optimizers: Arrays = field(default_factory=dict)
    kept: Arrays = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path, site: str, round: int | None) -> SiteState:
        """The state after `round`, which the server names: a later one on disk may belong to a round it never saved."""
        state = cls(folder / safe_name(site), round)
        if round is not None:
            if not state._file(round).exists():
                raise _lost_state(folder, round, "gone from its disk")
            try:
                arrays = load_arrays(state._file(round))
            except DamagedFile:
                raise _lost_state(folder, round, "damaged") from None
            state.strategy, state.optimizers = under("strategy", arrays), under("optimizers", arrays)
            state.kept = under("kept", arrays)
        return state

    def save_own_model(self, weights: Arrays) -> None:
        save_arrays(self.folder / _OWN_MODEL, weights)

    def load_own_model(self) -> Arrays:
        return load_arrays(self.folder / _OWN_MODEL)

    def save(self, round: int) -> None:
        for stale in set(self.folder.glob("round-*")) - {self._file(self.round)}:
            stale.unlink()
        parts = prefixed("strategy", self.strategy) | prefixed("optimizers", self.optimizers)
        save_arrays(self._file(round), parts | prefixed("kept", self.kept))

    def _file(self, round: int | None) -> Path:
        return self.folder / f"round-{round}.safetensors"


def _lost_state(folder: Path, round: int, how: str) -> SiteFault:
    return SiteFault(
        f"its state after round {round + 1} is {how}. Delete work/records/{folder.name} in the study's folder at the "
        "server, and --resume trains that one model again."
    )
