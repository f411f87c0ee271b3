"""The pairs that a run trains on, from a user's files or from a benchmark."""

import functools
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pct_tf.data.benchmarks import load_corpus, load_split
from pct_tf.data.groups import premise_groups
from pct_tf.data.samples import hold_out, sample_rows, sample_shots
from pct_tf.data.scenarios import load_scenario
from pct_tf.data.table import among, pair_keys, table_hash, take
from pct_tf.errors import InputError, option
from pct_tf.progress import muted_notices, notice
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import load_task


@dataclass(frozen=True)
class TrainingData:
    train: pd.DataFrame
    dev: pd.DataFrame | None
    # What the run folder records of them.
    record: dict[str, Any]


class Known(NamedTuple):
    # A hash of each training pair of the run that this one starts from.
    earlier_keys: np.ndarray | None = None
    # The hash of this run's training pairs, if it has begun.
    train_hash: str | None = None


_NONE_KNOWN = Known()


def from_tables(
    task: Task, settings: Settings, train: pd.DataFrame, dev: pd.DataFrame | None, known: Known = _NONE_KNOWN
) -> TrainingData:
    for name in ("train_languages", "corpus", "scenario"):
        if getattr(settings, name):
            raise InputError(f"{option(name)} chooses among benchmark data, and goes with {option('data_dir')}.")
    record: dict[str, Any] = {"source": "file", "official_train_rows": None}
    if settings.shots or settings.max_train:
        record["source_hash"] = table_hash(train)  # what its seeds share, though each draws other pairs
    if settings.shots:
        train = sample_shots(train, task, settings.shots, settings.seed)
    return _finish(task, settings, train, dev, record, known)


def from_benchmark(task: Task, settings: Settings, data_dir: str | Path, known: Known = _NONE_KNOWN) -> TrainingData:
    languages: list[str] | None = list(settings.train_languages) or None
    if languages == ["all"]:
        languages = list(load_task(task.benchmark or "xnli").prompt().templates)
    dev = None
    if settings.scenario:
        split = load_scenario(task, data_dir, "dev", settings.scenario, languages)
    elif settings.corpus:
        if task.benchmark != "xnli":
            raise InputError(f"{settings.corpus} has XNLI's labels, so it needs the task xnli or one that extends it.")
        split = load_corpus(settings.corpus, data_dir, "train")
        dev = load_corpus(settings.corpus, data_dir, "dev").pairs if settings.needs_dev else None
    else:
        draw: dict[str, Any] = {"shots": settings.shots, "seed": settings.seed}
        split = load_split(task, data_dir, "train", languages, **draw)
        if settings.needs_dev:
            dev = load_split(task, data_dir, "dev", [task.source_language], **draw).pairs
    train = split.pairs
    if settings.shots and (settings.scenario or settings.corpus):
        train = sample_shots(train, task, settings.shots, settings.seed)
    official = [count for count in split.official_rows.values() if count is not None]
    record = {
        "source": settings.corpus or task.benchmark,
        "split_rows": sum(split.rows.values()),
        "official_train_rows": sum(official) if len(official) == len(split.rows) else None,
    }
    return _finish(
        task, settings, train.assign(whole=True), None if dev is None else dev.assign(whole=True), record, known
    )


def _finish(
    task: Task, settings: Settings, train: pd.DataFrame, dev: pd.DataFrame | None, record: dict[str, Any], known: Known
) -> TrainingData:
    if settings.max_train and settings.max_train < len(train):
        train = sample_rows(train, settings.max_train, settings.seed)
    counts = np.bincount(train["label"], minlength=len(task.labels))
    if absent := [repr(label) for label, count in zip(task.labels, counts, strict=True) if not count]:
        raise InputError(f"no training pair has the label {', '.join(absent)}. Add some, or take it out of the task.")
    if dev is None and settings.needs_dev:
        train, dev = _split(task, settings, train, known)
    record |= {
        "train_rows": len(train),
        "train_hash": table_hash(train),
        "dev_rows": 0 if dev is None else len(dev),
        "dev_hash": None if dev is None else table_hash(dev),
    }
    if dev is not None and (shared := np.isin(pair_keys(dev), pair_keys(train))).any():
        # A benchmark stays as it was published. A dev file of training pairs alone shows whether they were learned.
        if record["source"] == "file" and not shared.all():
            notice(f"left out {shared.sum():,} of the {len(dev):,} dev pairs, which are also training pairs.")
            dev = take(dev, ~shared)
        else:
            notice(f"{shared.sum():,} of the {len(dev):,} dev pairs are also training pairs.")
    if dev is not None and settings.templates == "source":
        dev = dev.assign(language=task.source_language)
    return TrainingData(train, dev, record)


def _split(task: Task, settings: Settings, table: pd.DataFrame, known: Known) -> tuple[pd.DataFrame, pd.DataFrame]:
    split = functools.partial(hold_out, table, task, settings.dev_share, settings.seed)
    with muted_notices() if known.train_hash else nullcontext():
        train, dev = split(seen=None if known.earlier_keys is None else among(table, known.earlier_keys))
        if known.train_hash in (None, table_hash(train)):
            return train, dev
        return split(groups=premise_groups(table))  # as a run of format version 1 or 2 was split
