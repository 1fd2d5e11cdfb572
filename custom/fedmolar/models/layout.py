"""Which entries of a state dict are what. Aggregation needs this, and needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    trainable: tuple[str, ...]
    batchnorm: tuple[str, ...] = ()  # Weights, biases, statistics and counters of every BatchNorm layer.

    @property
    def variances(self) -> tuple[str, ...]:
        return tuple(name for name in self.batchnorm if name.endswith("running_var"))
