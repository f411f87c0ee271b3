"""How much of the host's memory this process may use, and how to train within that. No TensorFlow."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

from pct_tf.errors import InputError, option
from pct_tf.progress import notice
from pct_tf.tasks.settings import Execution, Settings
from pct_tf.training.classifier import Classifier
from pct_tf.training.runtime import release_freed_memory, returning_large_blocks

# Over a long run, freed blocks that are kept for reuse add this much. Without the largest of them, or in the pool
# that TensorFlow keeps of its own when oneDNN is on, the second.
_KEEPING, _RETURNING = 1.45, 1.15
# The files of a cgroup's limits, in versions 2 and 1, each with the names of its private and its shared memory.
_LIMITS = dict.fromkeys(("memory.max", "memory.high"), ("anon", "shmem"))
_LIMITS["memory.limit_in_bytes"] = ("total_rss", "total_shmem")


class StepMemory(NamedTuple):
    """What training adds to the loaded model, in bytes."""

    # One gradient, and the optimizer's state.
    gradient: float
    optimizer: float
    # What a pair's forward pass keeps for the backward one.
    pair: float

    def total(self, batch_size: int, accumulation: int) -> float:
        """Accumulating takes a second gradient, to hold the sum."""
        return self.optimizer + self.gradient * (1 + (accumulation > 1)) + self.pair * -(-batch_size // accumulation)


class MemoryPlan(NamedTuple):
    accumulation: int
    # Whether large blocks must go back to the system as soon as they are freed.
    is_tight: bool
    # In bytes, with what the process holds already.
    needed: float
    usable: float


def plan_memory(step: StepMemory, batch_size: int, accumulation: int | None) -> MemoryPlan:
    """Choose the least accumulation that fits, unless one is given. Refuse a run that no choice would fit."""
    held = psutil.Process().memory_info().rss
    usable = held + free_memory()
    choices = [accumulation] if accumulation else [min(2**n, batch_size) for n in range(batch_size.bit_length() + 1)]
    needs = {each: _RETURNING * (held + step.total(batch_size, each)) for each in choices}
    chosen = accumulation or next((each for each in choices if needs[each] <= usable), None)
    if not chosen:
        raise InputError(
            f"training needs about {min(needs.values()) / 1e9:.1f} GB of memory, and {usable / 1e9:.1f} GB are there. "
            f"Close other programs, train less of the model with {option('freeze_embeddings', True)}, or get more "
            "memory."
        )
    return MemoryPlan(chosen, _KEEPING / _RETURNING * needs[chosen] > usable, needs[chosen], usable)


def free_memory(root: Path = Path("/")) -> int:
    """Find the bytes that the machine has available, or that a container's limit leaves, whichever is less."""
    machine = psutil.virtual_memory()
    free = [machine.available]
    if hasattr(machine, "wired"):
        # macOS compresses or swaps out all but wired memory on demand, and counts little of that as available.
        free = [max(machine.available, machine.total - machine.wired - psutil.Process().memory_info().rss)]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            # Version 2 of cgroups names no controller. A limit may be on any group above this one.
            if controllers in ("", "memory"):
                groups = (Path(own.lstrip("/")), *Path(own.lstrip("/")).parents)
                free += [left for each in groups for left in _left_in(root / "sys/fs/cgroup" / controllers / each)]
    return min(free)


def _left_in(group: Path) -> list[int]:
    """Cached files do not count as used, since they can be dropped. Shared memory cannot.

    Above `memory.high` a process is not killed, but is slowed until it is of no use.
    """
    left = []
    for limit, used in _LIMITS.items():
        with suppress(OSError, KeyError, ValueError):  # the limit is `max` where there is none
            counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
            left.append(int((group / limit).read_text()) - int(counts[used[0]]) - int(counts.get(used[1], 0)))
    return left


@contextmanager
def within_memory(
    classifier: Classifier, pairs: pd.DataFrame, settings: Settings, execution: Execution, on_cpu: bool
) -> Iterator[Execution]:
    """Yield the execution with its accumulation chosen. The pairs' losses are summed, so the gradient is the same."""
    if not (on_cpu and settings.epochs):
        yield dataclasses.replace(execution, accumulation=execution.accumulation or 1)
        return
    # TensorFlow copies a loaded array at its first update. If that is done now, the array's memory can be given back.
    for each in classifier.model.trainable_variables:
        each.assign(each * 1)
    release_freed_memory()
    gradient = sum(4 * math.prod(each.shape) for each in classifier.model.trainable_variables)
    step = StepMemory(gradient, gradient * (1 + (settings.optimizer == "adam")), classifier.pair_bytes(pairs))
    plan = plan_memory(step, min(settings.batch_size, len(pairs)), execution.accumulation)
    if plan.accumulation > 1 and not execution.accumulation:
        notice(
            f"each batch is computed in {plan.accumulation} micro-batches, which takes about "
            f"{plan.needed / 1e9:.1f} of the {plan.usable / 1e9:.1f} GB of memory that are there."
        )
    with returning_large_blocks(2**25) if plan.is_tight else nullcontext():
        yield dataclasses.replace(execution, accumulation=plan.accumulation)
