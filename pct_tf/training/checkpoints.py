"""Checkpoints: folders that appear whole or not at all, so a kill or a full disk leaves the last one usable.

A drive that uploads late can still leave the newest empty or missing, so older ones are kept too.
"""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from pct_tf.errors import DamagedFile, InputError
from pct_tf.progress import notice
from pct_tf.storage import creating_folder, read_versioned_json, remove_folder, write_json

# Version 2 adds `is_final`, `kept_logits` and `variables` to the state.
FORMAT_VERSION = 2
_STATE, _RESERVE = "state.json", "reserve"
# Variables are copied out of TensorFlow a file at a time, so this bounds the extra memory.
_SHARD_BYTES = 2**27


class NotFiniteError(Exception):
    """A loss or a weight is NaN or infinite."""


@dataclass
class Progress:
    """A run's state apart from its variables. The data's order and the dropout follow from the seed and `step`."""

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
    # After the last step, a checkpoint leaves out the bulk of the optimizer's state.
    is_final: bool = False
    # The dev pairs' logits under the weights that would be kept.
    kept_logits: list[list[float]] | None = None

    @property
    def kept_row(self) -> dict[str, float]:
        """The history's row for the weights that a finished run keeps."""
        kept = self.step if self.best_step is None else self.best_step
        return next(row for row in self.history if row["step"] == kept)


class Checkpoints:
    """`step-N/` holds the state at a step, and `best-N/` the weights of an epoch that was the best so far."""

    def __init__(self, folder: Path, weights: Sequence[Any], optimizer_state: Sequence[Any], most: int) -> None:
        """At `most` this many steps are on disk at once, counting the one that is being written."""
        self.folder, self._weights, self._optimizer_state, self._most = folder, weights, optimizer_state, most

    def latest(self) -> Progress | None:
        return next(iter(self._whole()), None)

    def restore_latest(self) -> Progress:
        """Fill the variables from the newest checkpoint that is whole."""
        progress = self.latest() or Progress()
        if broken := [
            path.name for path in sorted(self.folder.glob("step-*")) if path > self._path("step", progress.step)
        ]:
            instead = f"step {progress.step:,} is used" if progress.step else "training starts again"
            notice(f"in {self.folder}, files of {', '.join(broken)} are missing, empty or cut short, so {instead}.")
        if progress.step:
            _read(self._path("step", progress.step), self._variables(progress))
        return progress

    def reserve(self) -> None:
        """Take the disk space of the final weights now, so that a disk that fills meanwhile cannot cost them."""
        remove_folder(self.folder / _RESERVE)
        with creating_folder(self.folder / _RESERVE) as partial, (partial / "zeros.safetensors").open("wb") as file:
            for size in [*map(_size, self._weights), 2**20]:
                for start in range(0, size, _SHARD_BYTES):
                    file.write(bytes(min(_SHARD_BYTES, size - start)))

    def save(self, progress: Progress) -> None:
        self.prune(progress, keep=1 if progress.is_final else self._most - 1)
        self._write(self._path("step", progress.step), self._variables(progress), dataclasses.asdict(progress))
        if progress.is_final:
            self.prune(progress, keep=1)

    def save_best(self, progress: Progress) -> None:
        self._write(self._path("best", progress.step), self._weights, {})
        progress.best_step = progress.step
        self.prune(progress)

    def restore_best(self, progress: Progress) -> None:
        if progress.best_step is not None:
            _read(self._path("best", progress.best_step), self._weights)

    def prune(self, progress: Progress, keep: int | None = None) -> None:
        """Keep the newest whole checkpoints, the best weights that each knows of, and the best weights since."""
        kept = self._whole()[: keep or self._most]
        needed = {self._path("step", each.step) for each in kept}
        needed |= {self._path("best", each.best_step) for each in (*kept, progress) if each.best_step is not None}
        needed |= set() if progress.is_final else {self.folder / _RESERVE}
        for path in set(self.folder.glob("*")) - needed:
            remove_folder(path)

    def _variables(self, progress: Progress) -> list[Any]:
        return [
            *self._weights,
            *(each for each in self._optimizer_state if not (progress.is_final and each.shape.rank)),
        ]

    def _path(self, kind: str, step: int) -> Path:
        return self.folder / f"{kind}-{step:09d}"

    def _whole(self) -> list[Progress]:
        """The progress of each checkpoint that can be restored, newest first."""
        found = []
        for path in sorted(self.folder.glob("step-*"), reverse=True):
            with suppress(DamagedFile):
                state = read_versioned_json(path / _STATE, FORMAT_VERSION)
                progress = Progress(**{key: state[key] for key in state.keys() - {"format_version", "variables"}})
                count = len(self._variables(progress))
                if state.get("variables", count) != count:
                    raise InputError(
                        f"{path} is of a model with other weights. Resume with the code that began the run."
                    )
                best = progress.best_step
                if _holds(path, count) and (best is None or _holds(self._path("best", best), len(self._weights))):
                    found.append(progress)
        return found

    def _write(self, path: Path, variables: Sequence[Any], state: dict[str, Any]) -> None:
        shards: list[list[int]] = [[]]
        for index in range(len(variables)):
            if sum(_size(variables[member]) for member in shards[-1]) >= _SHARD_BYTES:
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
                write_json(partial / _STATE, {"format_version": FORMAT_VERSION, "variables": len(variables), **state})
        except (InputError, OSError, SafetensorError) as error:
            latest = self.latest()
            kept = f"The checkpoint of step {latest.step} is whole" if latest else "There is no earlier checkpoint"
            cause = error if isinstance(error, InputError) else f"cannot write {path}: {error}."
            raise InputError(f"{cause} {kept}, and the same command resumes.") from error


def _size(variable: Any) -> int:
    return variable.dtype.size * math.prod(variable.shape)


def _holds(path: Path, count: int) -> bool:
    """Whether a folder holds `count` variables."""
    shards = list(path.glob("*.safetensors"))
    return all(map(is_whole, shards)) and sum(len(safe_open(shard, "numpy").keys()) for shard in shards) == count


def _read(path: Path, variables: Sequence[Any]) -> None:
    try:
        for shard in sorted(path.glob("*.safetensors")):
            for index, array in load_file(shard).items():
                variables[int(index)].assign(array)
    except (SafetensorError, IndexError, ValueError) as error:
        raise InputError(
            f"the checkpoint {path} does not fit this model ({error}). Delete it to go without."
        ) from error


def is_whole(path: Path, size: int = 1) -> bool:
    """Whether a file is there, and neither empty nor cut short. `size` serves where its content cannot tell."""
    try:
        # safetensors calls a file missing whenever it cannot open it, and an unreadable one is not lost.
        path.open("rb").close()
        if path.suffix == ".safetensors":
            return bool(safe_open(path, "numpy").keys())  # its header states its length
        if path.suffix == ".json":
            # A word-vector model's list of words is too large to parse here.
            return path.read_bytes().rstrip().endswith(b"}")
        return path.stat().st_size >= size
    except (FileNotFoundError, SafetensorError):
        return False
