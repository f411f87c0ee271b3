"""A list of runs to train and score, which can be stopped at any time."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.runner import process
from pct_tf.api.train import train
from pct_tf.progress import notice
from pct_tf.run.folder import RunFolder
from pct_tf.storage import remove_folder


@dataclass(frozen=True)
class Job:
    """One run: its folder's name, the arguments of `pct_tf.train`, and those of each call to its `evaluate`."""

    name: str
    training: Mapping[str, Any]
    evaluations: Sequence[Mapping[str, Any]]
    # A later step needs this run's weights, so they are never dropped.
    keep_weights: bool = False


def state(job: Job, out: Path) -> str:
    folder = RunFolder(out / job.name)
    if not folder.record_file.exists():
        return "new"
    return "trained" if folder.record()["state"] == "trained" else "to resume"


def format_plan(jobs: Sequence[Job], out: Path) -> str:
    def words(options: Mapping[str, Any]) -> str:
        shown = {name: value for name, value in options.items() if value is not None and name != "data_dir"}
        return " ".join(f"{name}={'(table)' if hasattr(value, 'columns') else value}" for name, value in shown.items())

    lines = []
    for job in jobs:
        lines += [f"{out / job.name} ({state(job, out)})", f"  train: {words(job.training)}"]
        lines += [f"  evaluate: {words(options) or 'the whole test set'}" for options in job.evaluations]
    return "\n".join(lines)


def run_grid(jobs: Sequence[Job], out: Path, drop_weights: bool = False) -> list[dict[str, Any]]:
    """Every evaluation's result, in order. Finished work is read back, and a broken run is resumed."""
    results = []
    for number, job in enumerate(jobs, 1):
        notice(f"run {number} of {len(jobs)}: {job.name} ({state(job, out)})")
        results += process.in_new_process(job.name, functools.partial(run_job, job, out))
        if drop_weights and not job.keep_weights:
            folder = RunFolder(out / job.name)
            with folder.locked():
                remove_folder(folder.model)
    return results


def run_job(job: Job, out: Path) -> list[dict[str, Any]]:
    run = train(out=out / job.name, **job.training)
    return [run.evaluate(**options) for options in job.evaluations]
