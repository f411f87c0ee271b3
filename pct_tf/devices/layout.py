"""How a batch is split for the devices. No TensorFlow."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    replicas: int = 1
    accumulation: int = 1
    # Every batch has the same shape, as a TPU needs.
    fixed_shapes: bool = False
    # With fixed shapes, a training batch is padded to this many rows of tokens, so that it fits a compiled step.
    least_rows: int = 0

    @property
    def parts(self) -> int:
        return self.replicas * self.accumulation
