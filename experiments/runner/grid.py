"""The runner that the experiment scripts share: a list of runs to train and score, which can be stopped at any time."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pct_tf.api.train import train
from pct_tf.errors import InputError, naming_flags
from pct_tf.progress import notice, showing_notices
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
        results += _in_new_process(job, out)
        if drop_weights and not job.keep_weights:
            folder = RunFolder(out / job.name)
            with folder.locked():
                remove_folder(folder.model)
    return results


def run_job(job: Job, out: Path) -> list[dict[str, Any]]:
    run = train(out=out / job.name, **job.training)
    return [run.evaluate(**options) for options in job.evaluations]


def _in_new_process(job: Job, out: Path) -> list[dict[str, Any]]:
    """TensorFlow keeps a traced model's variables until its process ends, and a device holds only a few models."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(job, out, sender))
    child.start()
    sender.close()
    # A terminal sends Ctrl-C to the child as well; a SIGTERM is passed on. Either way the child checkpoints first.
    handlers: dict[int, Any] = {signal.SIGINT: signal.SIG_IGN, signal.SIGTERM: lambda *_: child.terminate()}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        outcome = receiver.recv()
    except EOFError:
        outcome = None
    finally:
        child.join()
        for number, handler in previous.items():
            signal.signal(number, handler)
    if outcome is None:
        cause = ", most likely for lack of memory: try --accumulation 4" if child.exitcode == -signal.SIGKILL else ""
        raise InputError(
            f"the process of {job.name} ended with status {child.exitcode}{cause}. The same command resumes."
        )
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _child(job: Job, out: Path, sender: Connection) -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with showing_notices(), naming_flags(), suppress(BrokenPipeError):
        try:
            sender.send(run_job(job, out))
        except (InputError, OSError, KeyboardInterrupt) as error:
            sender.send(error)


def _stop_with_parent() -> None:
    """A killed script passes no signal on, and its child would go on holding the device and the run's lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
