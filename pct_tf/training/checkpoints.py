"""Checkpoints: folders that appear whole or not at all, so a kill or a full disk leaves the last one usable."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from pct_tf.errors import InputError
from pct_tf.storage import creating_folder, read_versioned_json, remove_folder, write_json

FORMAT_VERSION = 1
_STATE = "state.json"
# Variables are copied out of TensorFlow a file at a time, so this bounds the extra memory.
_SHARD_BYTES = 2**27


class NotFiniteError(Exception):
    """A loss or a weight is NaN or infinite."""


@dataclass
class Progress:
    """With the variables, all of a run's state: the data's order and the dropout follow from the seed and `step`."""

    step: int = 0
    seconds: float = 0.0
    peak_memory_gb: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    # Metrics of the steps that have no history row yet.
    unlogged: list[dict[str, float]] = field(default_factory=list)
    best_step: int | None = None
    # Dev accuracy, and minus the dev loss to break a tie.
    best_score: list[float] | None = None
    lowest_dev_loss: float | None = None
    epochs_without_gain: int = 0

    @property
    def kept_row(self) -> dict[str, float]:
        """The history's row for the weights that a finished run keeps."""
        return next(row for row in self.history if row["step"] == (self.best_step or self.step))


class Checkpoints:
    """`step-N/` holds the latest state, and `best-N/` the learned weights of the best epoch so far."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def latest(self) -> Progress | None:
        paths = sorted(self.folder.glob(f"step-*/{_STATE}"))
        if not paths:
            return None
        state = read_versioned_json(paths[-1], FORMAT_VERSION)
        return Progress(**{name: value for name, value in state.items() if name != "format_version"})

    def save(self, progress: Progress, variables: Sequence[Any]) -> None:
        self._write(self._path("step", progress.step), variables, dataclasses.asdict(progress))
        self.prune(progress)

    def restore(self, progress: Progress, variables: Sequence[Any]) -> None:
        _read(self._path("step", progress.step), variables)

    def save_best(self, progress: Progress, variables: Sequence[Any]) -> None:
        self._write(self._path("best", progress.step), variables, {})
        progress.best_step = progress.step
        self.prune(progress)

    def restore_best(self, progress: Progress, variables: Sequence[Any]) -> None:
        if progress.best_step is not None:
            _read(self._path("best", progress.best_step), variables)

    def prune(self, progress: Progress) -> None:
        """Keep the latest checkpoint, the best weights that it knows of, and the best weights since."""
        latest = self.latest() or Progress()
        needed = [("step", latest.step), ("best", latest.best_step), ("best", progress.best_step)]
        keep = {self._path(kind, step) for kind, step in needed if step is not None}
        for path in set(self.folder.glob("*")) - keep:
            remove_folder(path)

    def _path(self, kind: str, step: int) -> Path:
        return self.folder / f"{kind}-{step:09d}"

    def _write(self, path: Path, variables: Sequence[Any], state: dict[str, Any]) -> None:
        shards: list[list[int]] = [[]]
        for index in range(len(variables)):
            if sum(4 * math.prod(variables[member].shape) for member in shards[-1]) >= _SHARD_BYTES:
                shards.append([])
            shards[-1].append(index)
        try:
            remove_folder(path)
            with creating_folder(path) as partial:
                for number, shard in enumerate(shards):
                    # On a CPU these are views, where `numpy()` would copy.
                    arrays = {str(index): np.asarray(variables[index].read_value()) for index in shard}
                    if not all(np.isfinite(array.sum(dtype=np.float64)) for array in arrays.values()):
                        raise NotFiniteError
                    save_file(arrays, partial / f"{number:04d}.safetensors")
                write_json(partial / _STATE, {"format_version": FORMAT_VERSION, **state})
        except (OSError, SafetensorError) as error:
            latest = self.latest()
            kept = f"The checkpoint of step {latest.step} is whole" if latest else "There is no earlier checkpoint"
            raise InputError(
                f"cannot write {path}: {error}. {kept}. Free some disk space, and run the same command again."
            ) from error


def _read(path: Path, variables: Sequence[Any]) -> None:
    missing = set(range(len(variables)))
    try:
        for shard in sorted(path.glob("*.safetensors")):
            for index, array in load_file(shard).items():
                variables[int(index)].assign(array)
                missing.discard(int(index))
    except (SafetensorError, IndexError, ValueError) as error:
        raise InputError(f"the checkpoint {path} is damaged ({error}). Delete {path.parent} to start again.") from error
    if missing:
        raise InputError(f"the checkpoint {path} lacks {len(missing)} variables. Delete {path.parent} to start again.")
