"""Choosing the test pairs, scoring them, and keeping the result in the run."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pct_tf import analysis, corpus
from pct_tf.errors import InputError, unknown
from pct_tf.pairs import ReadOptions, pair_keys, read_pairs, table_hash, write_predictions
from pct_tf.pairs.labels import merge_labels
from pct_tf.progress import notice
from pct_tf.run.calibration import Calibration
from pct_tf.run.folder import RunFolder
from pct_tf.tasks import Task


@dataclass(frozen=True)
class Request:
    """Which pairs to score."""

    test: Any = None
    data_dir: str | Path | None = None
    split: str = "test"
    languages: Sequence[str] | None = None
    sample: int | None = None
    sample_seed: int = 0
    scenario: str = "transfer"
    corpus_name: str | None = None
    translations: Any = None
    read_options: ReadOptions | None = None

    def load(self, task: Task, labelled: bool = True) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The pair table with each row's `group`, and what a result records of it."""
        if (self.test is None) == (self.data_dir is None):
            raise InputError("give either a file of pairs or --data-dir DIR.")
        if self.split not in ("test", "dev"):
            raise unknown("split", self.split, ("test", "dev"))
        if (self.corpus_name or self.translations is not None) and self.data_dir is None:
            raise InputError("--corpus and --translations go with --data-dir.")
        if self.corpus_name and task.benchmark != "xnli":
            raise InputError(f"{self.corpus_name} has XNLI's labels, and this run's task is {task.name}.")
        options, split = self.read_options or ReadOptions(), None
        languages = self.languages.split(",") if isinstance(self.languages, str) else self.languages
        sampling: dict[str, Any] = {"sample": self.sample, "sample_seed": self.sample_seed}
        if self.data_dir is not None and not self.corpus_name:
            more: dict[str, Any] = {"translations": self.translations, "options": options, **sampling}
            split = corpus.load_scenario(task, self.data_dir, self.split, self.scenario, languages, **more)
            table = split.pairs
        else:
            if self.data_dir is not None and self.corpus_name:
                split = corpus.load_corpus(self.corpus_name, self.data_dir, self.split)
            table = split.pairs if split else read_pairs(self.test, task, options, labelled=labelled)
            table = corpus.scenario_from_table(table, task, self.scenario, languages, **sampling)
        file_name = Path(self.test).name if isinstance(self.test, str | Path) else "table"
        return table, {
            "source": (self.corpus_name or task.benchmark) if split else "file",
            "split": self.split if split else file_name,
            "scenario": self.scenario,
            **sampling,
            "complete": split is None
            or all(split.rows[code] >= (rows or 0) for code, rows in split.official_rows.items()),
        }


def evaluate(
    folder: RunFolder,
    request: Request,
    asking: dict[str, Any],
    calibration: Calibration,
    logits_of: Callable[[pd.DataFrame], np.ndarray],
    store: bool,
) -> dict[str, Any]:
    """`logits_of` gives a column for each label, and perhaps a last one for any other word."""
    task = folder.task()
    merged, positions = merge_labels(task, request.read_options or ReadOptions())
    table, test = request.load(merged)
    if merged != task:
        test["merged_labels"] = {old: merged.labels[new] for old, new in zip(task.labels, positions, strict=True)}
    table = _without_calibration_pairs(table, calibration)
    test |= asking
    test["also_in_training"] = int(np.isin(pair_keys(table), folder.training_keys()).sum())
    if test["also_in_training"]:
        notice(f"{test['also_in_training']:,} of the {len(table):,} test pairs are also training pairs.")

    path = folder.evaluations / f"{_name(table, test, calibration)}.json"
    if path.exists():
        notice(f"these pairs were scored before: the result is read from {path}.")
        return analysis.read_results([path])[0]
    logits = logits_of(table)
    table = table.assign(prediction=np.array([*positions, -1])[logits.argmax(1)])
    result = analysis.make_result(table, merged.labels, run=_run_summary(folder), test=test, history=folder.history())
    if store:
        try:
            with folder.locked(wait_seconds=10):
                path.parent.mkdir(exist_ok=True)
                write_predictions(path.with_suffix(".csv"), [_predictions(table, logits, task.labels, merged.labels)])
                analysis.write_result(path, result)
        except (OSError, InputError) as error:
            notice(f"the result could not be kept in the run: {error}")
    return result


def _without_calibration_pairs(table: pd.DataFrame, calibration: Calibration) -> pd.DataFrame:
    used = calibration.used(pair_keys(table))
    if used.all():
        raise InputError("all of these pairs were used to calibrate the run. Score others, or pass --no-calibration.")
    if used.any():
        notice(f"{used.sum():,} pairs were used to calibrate the run, and are left out of the scores.")
    return table[~used].reset_index(drop=True)


def _name(table: pd.DataFrame, test: dict[str, Any], calibration: Calibration) -> str:
    """The same for the same pairs asked the same way, so that no evaluation replaces a different one."""
    identity = json.dumps([table_hash(table), table["group"].unique().tolist(), test, calibration.offsets])
    words = [test["source"], test["split"] if test["source"] != "file" else None, test["scenario"], test["sample"]]
    return "-".join([*(str(word) for word in words if word), hashlib.sha256(identity.encode()).hexdigest()[:8]])


def _run_summary(folder: RunFolder) -> dict[str, Any]:
    """What a result says of its run. Results get published, so of a path only its last name is given."""
    record, settings, task = folder.record(), folder.settings(), folder.task()
    values = settings.to_json()
    for name in ("model", "continue_from", "vectors"):
        if values[name] and (name != "model" or Path(values[name]).is_absolute() or Path(values[name]).exists()):
            values[name] = Path(values[name]).name
    continued_from = values.pop("continue_from")
    return {
        "name": folder.path.resolve().name,
        "task": task.name,
        "method": settings.method.name,
        "own_method": settings.method.to_record(),
        "model": None if settings.method.is_lexical else values["model"],
        "seed": settings.seed,
        "shots": settings.shots,
        "settings": values,
        "continued_from": continued_from,
        **{
            name: record.get(name)
            for name in ("preset", "changed", "data", "train_seconds", "peak_memory_gb", "hardware")
        },
    }


def _predictions(
    table: pd.DataFrame, logits: np.ndarray, labels: Sequence[str], scored_labels: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    names = np.array([*scored_labels, None], object)
    probabilities = softmax(logits[:, : len(labels)], axis=1).astype(float).round(6)
    pairs = table[["group", "pair_id", "premise", "hypothesis"]].assign(gold_label=names[table["label"]])
    results = {f"probability_{label}": probabilities[:, index] for index, label in enumerate(labels)}
    problem = np.where(table["prediction"].to_numpy() < 0, "the best word is no label word", np.array(None))
    return pairs, pd.DataFrame({"label": names[table["prediction"]], **results, "problem": problem})
